// Chooses which nodes of a tree to show, so that a thousand are as easy to read as ten.

import { isTrouble } from "../ui/badges.js";

/** Levels are unfolded from the top for as long as no more than this many nodes show. */
const ROOMY = 48;
/** How many children of one node are shown at first, and how many more on request. */
export const PAGE = 40;

/**
 * @typedef {object} Branch
 * @property {Tree.Item} item
 * @property {Branch[]} children
 * @property {number} below How many nodes lie below this one.
 * @property {number} troubled How many of those are in trouble.
 *
 * @typedef {object} Row
 * @property {string} key
 * @property {Branch} branch A row that stands for further children has their parent's branch.
 * @property {number} depth
 * @property {Row | undefined} parent
 * @property {Row[]} children The children that are shown.
 * @property {number} more How many children the row stands for; 0 for a node.
 *
 * @typedef {object} Folding
 * @property {Map<string, boolean>} opened What the reader has folded or unfolded.
 * @property {Map<string, number>} pages How many children the reader has asked to see.
 * @property {string} [selected]
 * @property {(item: Tree.Item) => boolean} [wanted] Shows only these nodes and their ancestors.
 */

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Builds the trees. A node whose parent is unknown, or lies below it, becomes a root. @param {Tree.Item[]} items */
export function grow(items) {
  const sorted = items.toSorted((a, b) => byName(a.name, b.name));
  const childrenOf = Map.groupBy(sorted, (item) => item.parent);
  const placed = new Set();
  /** @param {Tree.Item} item @returns {Branch[]} */
  const branch = (item) => {
    if (placed.has(item)) return [];
    placed.add(item);
    const children = (childrenOf.get(item.name) ?? []).flatMap(branch);
    let [below, troubled] = [0, 0];
    for (const child of children) {
      below += 1 + child.below;
      troubled += child.troubled + Number(isTrouble(child.item.state));
    }
    return [{ item, children, below, troubled }];
  };
  return [...(childrenOf.get(null) ?? []), ...sorted].flatMap(branch);
}

/** The rows to show, each before its children. @param {Branch[]} roots @param {Folding} folding */
export function unfold(roots, { opened, pages, selected, wanted }) {
  const sought = wanted && leadingTo(roots, wanted);
  const chosen = leadingTo(roots, (item) => item.name === selected);
  const levels = roomyLevels(roots, sought);
  /** @type {Row[]} */
  const rows = [];
  /** @param {Branch} branch @param {Row | undefined} parent @param {number} more */
  const add = (branch, parent, more) => {
    const key = branch.item.name + (more ? " more" : "");
    /** @type {Row} */
    const row = { key, branch, depth: parent ? parent.depth + 1 : 0, parent, children: [], more };
    parent?.children.push(row);
    rows.push(row);
    return row;
  };
  /** @param {Branch} branch @param {Row} [parent] */
  const visit = (branch, parent) => {
    const [row, { name }] = [add(branch, parent, 0), branch.item];
    const children = branch.children.filter((child) => sought?.has(child) ?? true);
    const isOpen = opened.get(name) ?? (row.depth < levels || children.some((c) => chosen.has(c)));
    if (!isOpen) return;
    const urgency = (/** @type {Branch} */ child) =>
      2 * Number(chosen.has(child)) + Number(child.troubled > 0 || isTrouble(child.item.state));
    const urgent = children.toSorted((a, b) => urgency(b) - urgency(a));
    const shown = new Set(urgent.slice(0, pages.get(name) ?? PAGE));
    for (const child of children) if (shown.has(child)) visit(child, row);
    if (shown.size < children.length) add(branch, row, children.length - shown.size);
  };
  for (const root of roots) if (sought?.has(root) ?? true) visit(root);
  return rows;
}

/** @param {Branch[]} roots @param {(item: Tree.Item) => boolean} test */
function leadingTo(roots, test) {
  /** @type {Set<Branch>} */
  const found = new Set();
  /** @param {Branch} branch @returns {boolean} */
  const leads = (branch) => {
    if (branch.children.filter(leads).length > 0 || test(branch.item)) found.add(branch);
    return found.has(branch);
  };
  roots.forEach(leads);
  return found;
}

/** @param {Branch[]} roots @param {Set<Branch> | undefined} sought */
function roomyLevels(roots, sought) {
  let [level, levels, shown] = [roots, 0, roots.length];
  while (level.length > 0) {
    level = level.flatMap((branch) => branch.children).filter((it) => sought?.has(it) ?? true);
    shown += level.length;
    if (levels > 0 && shown > (sought ? 3 * ROOMY : ROOMY)) break;
    levels += 1;
  }
  return levels;
}
