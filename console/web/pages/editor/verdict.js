// What the coordinator makes of the editor's text.

import { statementDiffs } from "../../draw/diff.js";
import { h } from "../../ui/dom.js";
import { listed, sentence } from "../../ui/format.js";
import { button, notice, prose } from "../../ui/parts.js";

/** The file name of the editor's text in requests, and so in mistakes. */
export const FILE = "editor";

/** @param {Api.Checked | undefined} checked */
export function isSound(checked) {
  return checked !== undefined && checked.mistakes.length === 0 && checked.refusal === null;
}

/** @param {Api.Checked} checked @param {(mistake: Api.Mistake) => void} onGoTo */
export function verdict(checked, onGoTo) {
  if (isSound(checked)) return notice("good", "No mistakes.");
  const entry = (/** @type {Api.Mistake} */ mistake) => {
    const { file, start, message, help } = mistake;
    const place =
      file === FILE
        ? button(`Line ${start.line}, column ${start.column}`, () => onGoTo(mistake), {
            class: "link",
          })
        : prose(`This would break ${file}`);
    return notice(
      "bad",
      place,
      ": ",
      prose(message),
      help && h("div", "muted", prose(sentence(help))),
    );
  };
  return [
    checked.mistakes.map(entry),
    checked.refusal && notice("bad", prose(sentence(checked.refusal))),
  ];
}

/**
 * The difference that `apply` would make; empty if none.
 * @param {Api.Checked} checked @param {Api.Statement[]} current
 */
export function difference({ statements, added, changed }, current) {
  const diffs = statementDiffs(current, statements, false);
  const rules = changed
    .filter((entry) => entry.startsWith("rule "))
    .map((entry) => `\`${entry.slice(5)}\``);
  const remarks = [
    rules.length > 0 && `Starts afresh, keeping only open alarms: ${listed(rules, 8)}.`,
    diffs.length > 0 &&
      added.length + changed.length === 0 &&
      "Only the wording changes, so no rule is disturbed.",
  ];
  return [...diffs, ...remarks.flatMap((remark) => (remark ? notice("info", prose(remark)) : []))];
}
