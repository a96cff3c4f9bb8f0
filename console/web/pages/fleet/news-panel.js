// What is wrong, and what has happened: shown while no node and no rule is chosen.

import { session } from "../../app/api.js";
import { href } from "../../app/route.js";
import { badge, isTrouble } from "../../ui/badges.js";
import { h } from "../../ui/dom.js";
import { grouped, listed, sentence, timeOfDay } from "../../ui/format.js";
import { cardHead, notice, padded, prose } from "../../ui/parts.js";
import { stateOf } from "./items.js";

const MOST_LISTED = 8;

/** @param {Api.Overview} overview */
export function newsPanel({ nodes, rules, switches }) {
  const troubles = [
    ...nodes.map((node) => ({
      ...node,
      state: stateOf(node),
      link: href("fleet", { node: node.name }),
    })),
    ...rules.map((rule) => ({ ...rule, link: href("fleet", { rule: rule.name }) })),
  ].filter(({ state, problems }) => isTrouble(state) || (state === "exact" && problems.length > 0));
  const entries = troubles
    .slice(0, MOST_LISTED)
    .map(({ name, state, problems, link }) =>
      h(
        "li",
        { "data-key": link },
        h(
          "div",
          "spread",
          h("a", { href: link }, name),
          badge(state === "exact" ? "incomplete" : state),
        ),
        problems.length > 0 && h("div", "muted", prose(sentence(problems[0]))),
      ),
    );
  const rest =
    troubles.length > MOST_LISTED &&
    h("li", "muted", `and ${grouped(troubles.length - MOST_LISTED)} more`);
  const hint = session.isDemo
    ? "Choose a node and kill it: a relay to see its fallback, or a gateway to see results turn provisional."
    : "Choose a node to see the fallback for its loss, or a rule to see where its parts run.";
  return [
    cardHead("Health"),
    padded(
      troubles.length > 0
        ? h("ul", "feed", entries, rest)
        : notice("good", "Nothing needs attention."),
      h("p", "muted", hint),
    ),
    switches.length > 0 &&
      padded(
        h("h3", {}, "Changes of the tree"),
        h("ul", "feed", switches.slice(-MOST_LISTED).reverse().map(change)),
      ),
  ];
}

/** @param {Api.Switch} change */
function change({ time, moved, fallback }) {
  const plan = fallback
    ? `Staged fallback: ${fallback}`
    : moved.length > 0 && "No staged fallback: filter and forward";
  return h(
    "li",
    {},
    h(
      "div",
      "spread",
      moved.length > 0 ? `${listed(moved)} moved` : "Back to the plan",
      h("time", { class: "muted", datetime: time }, timeOfDay(time)),
    ),
    plan && h("div", "muted", plan),
  );
}
