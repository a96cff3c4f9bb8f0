// Colours the rule language. It only looks at words: the coordinator is what checks the text.

import { h } from "../ui/dom.js";

const KEYWORDS = new Set(
  `after alarm all and any arrival as at batch between body by case cast change clear combinations
  consecutive const delete distinct each else end estimate every expect fill final for format from
  give group having hopping in inner into is join keep key last late latest left like linear longest
  match mqtt next node not on or outer partition past patience pattern previous raise remind
  retained return roaming rule schedule select send sensor seq session silent skip sliding stream strict
  suppress table then time to topic tumbling union until up upsert when where window within zone`.split(
    /\s+/,
  ),
);
/** These words are also good field names, so they count as keywords only in capitals. */
const ALSO_NAMES =
  /^(alarm|batch|body|change|end|key|last|node|sensor|session|time|topic|up|zone)$/;
const TYPES = /^(bool|float|int|point|text)$/i;
const CONSTANTS =
  /^(true|false|null|(millisecond|second|sec|minute|hour|day|week|month|meter|metre)s?)$/i;
const TOKEN =
  /(?<comment>--.*)|(?<text>'(?:[^']|'')*'?)|"[^"]*"?|(?<number>\.?\d[\w.]*)|(?<word>\$?[\p{L}_][\p{L}\d_]*)/gu;

/** @typedef {{start: number, end: number, kind: string}} Stretch */

/** @param {string} word @param {string} before @param {string} after */
function kindOfWord(word, before, after) {
  if (before === ".") return "";
  if (word.startsWith("$")) return "call";
  if (KEYWORDS.has(word.toLowerCase()) && !ALSO_NAMES.test(word)) return "keyword";
  if (after === "(") return "call";
  if (TYPES.test(word)) return "type";
  return CONSTANTS.test(word) ? "number" : "";
}

/** For each UTF-16 unit of the text, its classes. @param {string} text @param {Stretch[]} underlines */
function paint(text, underlines) {
  const kinds = new Array(text.length).fill("");
  for (const { 0: token, index, groups = {} } of text.matchAll(TOKEN)) {
    const end = index + token.length;
    const named = Object.keys(groups).find((name) => groups[name]) ?? "";
    kinds.fill(
      named === "word" ? kindOfWord(token, text[index - 1], text[end]) : named,
      index,
      end,
    );
  }
  for (const { start, end, kind } of underlines) kinds.fill(kind, start, end);
  return kinds;
}

/** The text's lines, in colour. @param {string} text @param {Stretch[]} [underlines] @returns {Child[]} */
export function highlight(text, underlines = []) {
  const kinds = paint(text, underlines);
  let offset = 0;
  return text.split("\n").map((line) => {
    const [runs, end] = [/** @type {Child[]} */ ([]), offset + line.length];
    while (offset < end) {
      const [start, kind] = [offset, kinds[offset]];
      while (offset < end && kinds[offset] === kind) offset += 1;
      runs.push(
        kind ? h("span", `is-${kind}`, text.slice(start, offset)) : text.slice(start, offset),
      );
    }
    offset += 1;
    return runs;
  });
}
