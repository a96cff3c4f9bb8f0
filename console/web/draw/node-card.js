import { badge } from "../ui/badges.js";
import { h } from "../ui/dom.js";
import { counted, grouped } from "../ui/format.js";
import { icon } from "../ui/icons.js";

/** @import { Row } from "./fold.js" */

/** What stands on a node's card. @param {Row} row @param {() => void} toggle */
export function nodeCard(row, toggle) {
  const { item } = row.branch;
  if (row.more) return h("span", "more", `${counted(row.more, "more node")}…`);
  return [
    h("div", { class: "name", title: item.name }, item.name),
    badge(item.state),
    item.body,
    row.parent && h("div", "link-label", h("span", {}, item.link?.label)),
    row.branch.below > 0 && foldButton(row, toggle),
  ];
}

/** This button is for the pointer. The keyboard folds with the arrow keys. @param {Row} row @param {() => void} toggle */
function foldButton({ branch: { below, troubled }, children }, toggle) {
  const onclick = (/** @type {Event} */ event) => {
    event.stopPropagation();
    toggle();
  };
  if (children.length > 0)
    return h("span", { class: "fold", title: "Fold", onclick, "aria-hidden": true }, "−");
  const title = `${counted(below, "node")} below${troubled ? `, ${grouped(troubled)} in trouble` : ""}`;
  const trouble = troubled > 0 && h("span", "bad", icon("warning"), grouped(troubled));
  return h(
    "span",
    { class: "fold folded", title, role: "img", "aria-label": title, onclick },
    `+${grouped(below)}`,
    trouble,
  );
}

/** A few small figures side by side. @param {[label: string, value: string][]} figures */
export function nodeFigures(figures) {
  return h(
    "dl",
    "node-figures",
    figures.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );
}

/**
 * The same node, showing its share of one rule in place of its figures.
 * @param {Tree.Item} item @param {{parts: string[], carries: string[]} | undefined} share
 * @returns {Tree.Item}
 */
export function withShare(item, share) {
  const carries = share?.carries.join("; ");
  const parts = share?.parts.join("; ") || (carries ? "passes it on" : "no part in this rule");
  const look = item.link?.look === "broken" ? "broken" : carries ? "live" : "idle";
  return {
    ...item,
    isFaint: !share,
    body: h("p", { class: "node-parts", title: parts }, parts),
    link: { look, label: carries && h("span", { title: carries }, carries) },
  };
}
