// The fleet in four figures.

import { rateOf } from "../../app/rates.js";
import { counted, grouped, NONE, rate, saving, traffic } from "../../ui/format.js";
import { stat } from "../../ui/parts.js";
import { stateOf } from "./items.js";

/** @param {(number | undefined)[]} values */
function sum(values) {
  const known = values.filter((value) => value !== undefined);
  return known.length > 0 ? known.reduce((total, value) => total + value) : undefined;
}

/** Counts the states that are not fine, as in `2 unreachable, 1 on backup`. @param {string[]} states @param {string} fine */
function exceptions(states, fine) {
  const groups = Map.groupBy(states, (state) => state);
  groups.delete(fine);
  return [...groups].map(([state, all]) => `${grouped(all.length)} ${state}`).join(", ");
}

/** @param {Api.Overview} overview @param {Map<string, Tree.Load>} loads */
export function summary({ nodes, rules }, loads) {
  const active = nodes.filter((node) => node.state !== "retired");
  const up = active.filter((node) => node.state === "up");
  const exact = rules.filter((rule) => rule.state === "exact");
  const refused = sum(up.map((node) => node.rejected + node.late)) ?? 0;
  const root = nodes.find((node) => node.parent === null)?.name;
  const top = up.filter((node) => node.parent === root).map((node) => loads.get(node.name));
  const [sent, whole] = [sum(top.map((load) => load?.sent)), sum(top.map((load) => load?.whole))];
  return [
    stat(
      "Nodes up",
      `${grouped(up.length)} of ${grouped(active.length)}`,
      exceptions(active.map(stateOf), "up") || "all is well",
    ),
    stat(
      "Rules exact",
      rules.length ? `${grouped(exact.length)} of ${grouped(rules.length)}` : NONE,
      exceptions(
        rules.map((rule) => rule.state),
        "exact",
      ) || (rules.length ? "every input is heard" : "no rules yet"),
    ),
    stat(
      "Events taken in",
      rate(sum(up.map((node) => rateOf(`accepted ${node.name}`)))),
      refused ? `${counted(refused, "event")} refused so far` : "none refused",
    ),
    stat(
      "Into the cloud",
      traffic(sent),
      sent !== undefined && whole
        ? `${saving(sent, whole)} than shipping everything`
        : "nothing to compare yet",
    ),
  ];
}
