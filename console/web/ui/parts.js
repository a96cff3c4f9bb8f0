// The pieces that every page is made of.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";

/** @import { IconName } from "./icons.js" */

/** @param {string} title @param {Child} lead @param {Child[]} tools */
export function heading(title, lead, ...tools) {
  const words = h("div", {}, h("h1", { tabindex: -1 }, title), h("p", "muted", lead));
  return h("header", "heading", words, h("div", "tools", tools));
}

/** @param {Child} title @param {Child} tools @param {Child[]} body */
export function card(title, tools, ...body) {
  return h("section", "card", cardHead(title, tools), body);
}

/** @param {Child} title @param {Child[]} tools */
export function cardHead(title, ...tools) {
  return h("header", "card-head", h("h2", {}, title), h("div", "tools", tools));
}

/** @param {Child[]} body */
export function padded(...body) {
  return h("div", "padded", body);
}

/** @param {string} label @param {Child} value @param {Child} note */
export function stat(label, value, note) {
  return h("div", "stat", h("dt", {}, label), h("dd", "figure", value), h("dd", "muted", note));
}

/** @param {[string, Child][]} pairs Pairs without a value are left out. */
export function facts(pairs) {
  const shown = pairs.filter(([, value]) => value);
  return h(
    "dl",
    "facts",
    shown.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {IconName} shape @param {string} title @param {Child} advice @param {Child[]} actions */
export function empty(shape, title, advice, ...actions) {
  return h("div", "empty", icon(shape), h("h3", {}, title), h("p", "muted", advice), actions);
}

export function loading() {
  return h("p", { class: "empty muted", "aria-busy": true }, "Loading…");
}

/** @param {Tone} tone @param {Child[]} body */
export function notice(tone, ...body) {
  const shape = tone === "good" ? "check" : tone === "warn" || tone === "bad" ? "warning" : "info";
  return h("div", `notice ${tone}`, icon(shape), h("div", {}, body));
}

/** @param {unknown} error */
export function failure(error) {
  const message = error instanceof Error ? error.message : String(error);
  return h("div", { role: "alert" }, notice("bad", prose(sentence(message))));
}

/** A message of the API, with what it quotes in backticks as code. @param {string} message */
export function prose(message) {
  const parts = message.split(/`([^`]*)`/);
  return parts.map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/**
 * @param {Child} label @param {(event: MouseEvent) => void} onclick
 * @param {Record<string, unknown>} [props]
 */
export function button(label, onclick, props = {}) {
  return h("button", { type: "button", class: "button", onclick, ...props }, label);
}

/** @param {IconName} shape @param {string} label @param {() => void} onclick */
export function iconButton(shape, label, onclick) {
  return button(icon(shape), onclick, { class: "button bare", "aria-label": label, title: label });
}

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint) {
  return h("label", "field", h("span", {}, label), control, hint && h("small", "muted", hint));
}

/** @param {[value: string, label: string][]} choices @param {string} [chosen] */
export function options(choices, chosen) {
  return choices.map(([value, label]) =>
    h("option", { value, selected: value === chosen, "data-key": value }, label),
  );
}

/**
 * On a phone each row becomes a card, whose cells are labelled.
 * @param {string[]} columns A name that begins with `#` marks a column of numbers.
 * @param {{key: string, cells: Child[]}[]} rows
 */
export function table(columns, rows) {
  const heads = columns.map((name) => ({
    class: name.startsWith("#") ? "number" : undefined,
    "data-label": name.replace("#", ""),
  }));
  const head = h(
    "tr",
    {},
    heads.map((props) => h("th", { ...props, scope: "col" }, props["data-label"])),
  );
  const body = rows.map(({ key, cells }) =>
    h(
      "tr",
      { "data-key": key },
      cells.map((cell, column) => h("td", heads[column], cell)),
    ),
  );
  return h("div", "table", h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}
