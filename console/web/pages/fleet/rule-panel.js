// One rule: where its parts run, and what each link carries for it.

import { href } from "../../app/route.js";
import { badge } from "../../ui/badges.js";
import { h } from "../../ui/dom.js";
import { listed, sentence } from "../../ui/format.js";
import { cardHead, iconButton, loading, padded, prose } from "../../ui/parts.js";
import { stateInWords } from "../rules/words.js";

const MOST_GROUPS = 12;

/** @param {Api.Rule} rule @param {Api.Locationment | undefined} plan @param {() => void} close */
export function rulePanel(rule, plan, close) {
  const links = h(
    "div",
    "tools",
    h("a", { class: "button", href: href("results", { rule: rule.name }) }, "Results"),
    h("a", { class: "button", href: href("rules/editor", { name: rule.name }) }, "Edit"),
  );
  return [
    cardHead([rule.name, badge(rule.state)], iconButton("close", "Show all traffic", close)),
    padded(h("p", {}, stateInWords(rule)), links),
    padded(h("h3", {}, "Where it runs"), plan ? placement(plan.shares) : loading()),
    padded(plan?.reasons.map((reason) => h("p", "muted", prose(sentence(reason))))),
  ];
}

/** Nodes that do the same are listed together. @param {Api.Share[]} shares */
function placement(shares) {
  if (shares.length === 0) return h("p", "muted", "Nowhere yet: no node takes in its streams.");
  const groups = [
    ...Map.groupBy(shares, ({ parts, carries }) => [parts, carries].join("\n")).values(),
  ];
  const entry = (/** @type {Api.Share[]} */ group) => {
    const [{ parts, carries }] = group;
    const sends = group.length > 1 ? "Each sends up" : "Sends up";
    return h(
      "li",
      {},
      h("strong", {}, listed(group.map((share) => share.node))),
      parts.map((part) => h("div", {}, part)),
      carries.length > 0 && h("div", "muted", `${sends} ${carries.join("; ")}`),
    );
  };
  const rest = groups.length > MOST_GROUPS && h("li", "muted", "The tree shows the rest.");
  return h("ul", "feed", groups.slice(0, MOST_GROUPS).map(entry), rest);
}
