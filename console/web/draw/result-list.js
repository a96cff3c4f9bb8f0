// Results, each marked with how far it can be trusted.

import { badge } from "../ui/badges.js";
import { h } from "../ui/dom.js";
import { brief, dateAndTime, listed } from "../ui/format.js";

/**
 * Keeps the latest status of each result, and notes which were provisional first.
 * @param {Api.Result[]} results Newest first.
 * @returns {Api.Result[]}
 */
export function settled(results) {
  return [...Map.groupBy(results, (result) => result.id).values()].map(([last, ...earlier]) => ({
    ...last,
    confirmed: last.status === "final" && earlier.some((it) => it.status === "provisional"),
  }));
}

/** @param {Api.Result} result */
export function resultMarks({ status, confirmed, missing, estimated }) {
  const isIncomplete = status === "final" && missing;
  return h(
    "span",
    "badges",
    badge(isIncomplete ? "incomplete" : confirmed ? "confirmed" : status),
    estimated && badge("estimated"),
  );
}

/** Says why a result is not plainly final, or nothing if it is. @param {Api.Result} result */
export function caveat({ status, missing, estimated }) {
  if (status === "retracted") return "withdrawn: with all its input, the rule does not give it";
  const reasons = [
    missing && `without ${listed(missing)}`,
    estimated && `stand-ins: ${listed(estimated)}`,
  ];
  return reasons.filter(Boolean).join(" · ");
}

/** @param {Record<string, unknown>} data */
export function columns(data) {
  const column = (/** @type {[string, unknown]} */ [name, value]) =>
    h("span", "column", h("span", "muted", name), " ", h("bdi", {}, brief(value)));
  return h(
    "span",
    "columns",
    Object.entries(data).map((entry) => [column(entry), " "]),
  );
}

/** @param {Api.Result[]} results @param {(result: Api.Result) => void} [onOpen] */
export function resultList(results, onOpen) {
  const row = (/** @type {Api.Result} */ result) => {
    const why = caveat(result);
    const cells = [
      h("time", { datetime: result.ts }, dateAndTime(result.ts)),
      h("strong", "rule", result.rule),
      resultMarks(result),
      h("span", "data", columns(result.data), why && h("small", "muted", why)),
    ];
    const classes = `result ${result.status}`;
    const body = onOpen
      ? h("button", { type: "button", class: classes, onclick: () => onOpen(result) }, cells)
      : h("div", classes, cells);
    return h("li", { "data-key": result.id }, body);
  };
  return h("ol", "results", results.map(row));
}
