// One node, and what would follow from its loss.

import { adminButton, command } from "../../app/actions.js";
import { at, session } from "../../app/api.js";
import { rateOf } from "../../app/rates.js";
import { href } from "../../app/route.js";
import { badge } from "../../ui/badges.js";
import { confirmed } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import {
  dateAndTime,
  duration,
  grouped,
  listed,
  rate,
  sentence,
  size,
  traffic,
} from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import {
  button,
  cardHead,
  facts,
  iconButton,
  loading,
  notice,
  padded,
  prose,
} from "../../ui/parts.js";
import { stateOf } from "./items.js";

/**
 * @param {Api.Node} node @param {Tree.Load | undefined} load @param {Api.Loss | undefined} loss
 * @param {{close: () => void, refresh: () => void}} page
 */
export function nodePanel(node, load, loss, { close, refresh }) {
  const isRoot = node.parent === null;
  const tools = isRoot ? [] : actions(node, refresh).filter(Boolean);
  return [
    cardHead([node.name, badge(stateOf(node))], iconButton("close", "Close", close)),
    padded(
      node.problems.map((problem) => notice("warn", prose(sentence(problem)))),
      node.notes.map((note) => notice("info", prose(sentence(note)))),
      figures(node, load),
      tools.length > 0 && h("div", "tools", tools),
    ),
    node.state !== "retired" &&
      padded(
        h("h3", {}, node.state === "up" ? "If it is lost" : "While it is away"),
        isRoot ? rootLoss() : fallback(loss),
      ),
  ];
}

/** @param {Api.Node} node @param {Tree.Load} [load] */
function figures(node, { sent, whole } = {}) {
  const refused = `${grouped(node.rejected)} rejected, ${grouped(node.late)} too late`;
  const labels = Object.entries(node.labels).map((label) => [
    h("span", "tag", label.join("=")),
    " ",
  ]);
  return facts([
    ["Parent", node.parent],
    ["Backups", node.uplinks.filter((uplink) => uplink !== node.parent).join(", ")],
    ["Labels", labels.length > 0 && labels],
    [
      "Events",
      node.accepted > 0 &&
        `${rate(node.state === "up" ? rateOf(`accepted ${node.name}`) : 0)}, ${grouped(node.accepted)} in all`,
    ],
    ["Came late", node.accepted_late > 0 && grouped(node.accepted_late)],
    [
      "Restamped",
      node.restamped > 0 && `${grouped(node.restamped)}, for a time that cannot be true`,
    ],
    [
      "Refused",
      node.rejected + node.late > 0 &&
        h("a", { href: href("rejects", { node: node.name }) }, refused),
    ],
    ["Lag", node.lag_seconds !== null && duration(node.lag_seconds)],
    ["Memory", size(node.memory_bytes)],
    ["Journal", size(node.journal_bytes)],
    ["Uplink", sent !== undefined && traffic(sent)],
    ["Shipping all", whole ? `${traffic(whole)}, by a sample` : false],
    ["Billed", node.billed_bytes > 0 && `about ${size(node.billed_bytes)} since it started`],
    ["Reported", node.parent !== null && node.reported !== null && dateAndTime(node.reported)],
  ]);
}

function rootLoss() {
  return h(
    "p",
    {},
    prose(
      "Gateways keep their events in their journals, and `AT` rules go on acting. The rest catch up when it is back.",
    ),
  );
}

/** @param {Api.Loss | undefined} loss */
function fallback(loss) {
  if (!loss) return loading();
  const backups = [...Map.groupBy(Object.keys(loss.moves), (child) => loss.moves[child])];
  const plan = loss.staged
    ? "The plan for that is already on the nodes."
    : "No plan is staged for that yet, so nodes would filter and forward until one is made.";
  const moves = backups.map(([backup, children]) =>
    h(
      "li",
      {},
      `${listed(children)} ${children.length > 1 ? "go" : "goes"} to `,
      h("strong", {}, backup),
    ),
  );
  const points = [
    moves.length > 0 && notice("info", h("ul", {}, moves), plan),
    loss.stranded.length > 0 &&
      notice("warn", `Without a backup, and so cut off: ${listed(loss.stranded)}.`),
    loss.rules.length > 0
      ? h(
          "p",
          {},
          "These rules wait, go on provisionally, and settle when the events are back: ",
          prose(
            listed(
              loss.rules.map((rule) => `\`${rule}\``),
              8,
            ),
          ),
          ".",
        )
      : h("p", {}, "No rule lacks any of its input."),
  ];
  return h("div", "stack fallback", points);
}

/** @param {Api.Node} node @param {() => void} refresh */
function actions({ name, state }, refresh) {
  /** @param {string} path @param {string} done */
  const order = (path, done) => command("POST", path, undefined, () => done).then(refresh);
  const kill = () => order(at`demo/nodes/${name}/kill`, `${name} was killed with SIGKILL.`);
  const revive = () => order(at`demo/nodes/${name}/revive`, `${name} runs again.`);
  const retire = async () => {
    const consequence =
      "Rules stop waiting for it, and those of its events that they have not read become a gap.";
    if (await confirmed(`Retire ${name}?`, consequence, "Retire")) {
      await order(at`v1/nodes/${name}/retire`, `${name} is retired.`);
    }
  };
  return [
    session.isDemo &&
      (state === "up"
        ? button([icon("power"), "Kill"], kill, { class: "button danger" })
        : button([icon("power"), "Revive"], revive, { class: "button primary" })),
    state === "unreachable" && adminButton("Retire…", retire),
  ];
}
