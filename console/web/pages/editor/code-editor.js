// A plain text area with invisible letters, over a copy of its text in colour. So typing, undo,
// selection and screen readers are all the browser's own.

import { highlight } from "../../draw/highlight.js";
import { h, render } from "../../ui/dom.js";

/** A longer text is left uncoloured, to keep typing quick. */
const MOST_COLOURED = 100_000;

export class CodeEditor {
  #painted = h("div", { class: "code", "aria-hidden": true });
  #area = h("textarea", {
    class: "code",
    "aria-label": "Rules",
    "aria-describedby": "verdict",
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
  });
  element = h("div", "editor", this.#painted, this.#area);

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#area.oninput = () => {
      this.markMistakes([]);
      onChange();
    };
  }

  get text() {
    return this.#area.value;
  }

  set text(text) {
    this.#area.value = text;
    this.#area.dispatchEvent(new Event("input"));
  }

  /** Underlines each mistake, and puts its message at the end of its line. @param {Api.Mistake[]} mistakes */
  markMistakes(mistakes) {
    const { text } = this;
    const underlines = mistakes.map(({ start, end }) => ({
      start: this.#offset(start),
      end: this.#offset(end),
      kind: "mistake",
    }));
    const lines = text.length > MOST_COLOURED ? text.split("\n") : highlight(text, underlines);
    const line = (/** @type {Child} */ runs, /** @type {number} */ index) => {
      const mistake = mistakes.find(({ start }) => start.line === index + 1);
      return h(
        "div",
        mistake ? "line wrong" : "line",
        runs,
        mistake && h("span", "lens", mistake.message.replaceAll("`", "")),
      );
    };
    render(this.#painted, lines.map(line));
    this.#area.setAttribute("aria-invalid", String(mistakes.length > 0));
  }

  /** @param {Api.Mistake} mistake */
  select({ start, end }) {
    this.#area.setSelectionRange(this.#offset(start), this.#offset(end));
    this.#area.focus();
  }

  /** A column counts characters, and an offset UTF-16 units. @param {Api.Location} place */
  #offset({ line, column }) {
    const lines = this.text.split("\n", line);
    const last = [...(lines.pop() ?? "")].slice(0, column - 1).join("");
    return [...lines, last].join("\n").length;
  }
}
