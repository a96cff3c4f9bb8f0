// How statements differ between two versions, line by line.

import { h } from "../ui/dom.js";
import { highlight } from "./highlight.js";

/** Beyond this many pairs of lines, a statement is shown as replaced whole. */
const MOST_PAIRS = 1_000_000;

/**
 * Compares two texts by their longest common subsequence of lines.
 * @param {string[]} old @param {string[]} fresh
 * @returns {["same" | "removed" | "added", number][]} What became of each line, and its number in its text.
 */
function compare(old, fresh) {
  const width = fresh.length + 1;
  const isSmall = old.length * width <= MOST_PAIRS;
  const common = new Uint32Array(isSmall ? (old.length + 1) * width : 0);
  const longest = (/** @type {number} */ i, /** @type {number} */ j) => common[i * width + j] ?? 0;
  for (let i = isSmall ? old.length - 1 : -1; i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      common[i * width + j] =
        old[i] === fresh[j]
          ? longest(i + 1, j + 1) + 1
          : Math.max(longest(i + 1, j), longest(i, j + 1));
    }
  }
  /** @type {ReturnType<typeof compare>} */
  const lines = [];
  for (let [i, j] = [0, 0]; i < old.length || j < fresh.length; ) {
    if (old[i] === fresh[j]) {
      lines.push(["same", j++]);
      i++;
    } else if (j === fresh.length || (i < old.length && longest(i + 1, j) >= longest(i, j + 1))) {
      lines.push(["removed", i++]);
    } else {
      lines.push(["added", j++]);
    }
  }
  return lines;
}

/** @param {Api.Statement | undefined} before @param {Api.Statement | undefined} after */
function diff(before, after) {
  const [old, fresh] = [before, after].map((statement) => statement?.text.split("\n") ?? []);
  const [was, is] = [before, after].map((statement) => highlight(statement?.text ?? ""));
  const lines = compare(old, fresh).map(([fate, number]) => {
    const tag = fate === "same" ? "span" : fate === "added" ? "ins" : "del";
    return h(tag, "line", (fate === "removed" ? was : is)[number]);
  });
  const { kind, name } = after ?? /** @type {Api.Statement} */ (before);
  const verb = before && after ? "Changes" : after ? "Adds" : "Removes";
  return h(
    "figure",
    "diff",
    h("figcaption", {}, `${verb} ${kind} `, h("strong", {}, name)),
    h("div", "code", lines),
  );
}

/**
 * @param {Api.Statement[]} before @param {Api.Statement[]} after
 * @param {boolean} isWhole Whether statements that `after` lacks are removed.
 */
export function statementDiffs(before, after, isWhole) {
  const key = (/** @type {Api.Statement} */ { kind, name }) => `${kind === "const"} ${name}`;
  const [old, kept] = [new Map(before.map((it) => [key(it), it])), new Set(after.map(key))];
  const changed = after.filter((statement) => old.get(key(statement))?.text !== statement.text);
  const removed = isWhole ? before.filter((statement) => !kept.has(key(statement))) : [];
  return [
    ...changed.map((statement) => diff(old.get(key(statement)), statement)),
    ...removed.map((statement) => diff(statement, undefined)),
  ];
}
