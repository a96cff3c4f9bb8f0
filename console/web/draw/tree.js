// The fleet as a tree that can be folded, and walked with the keyboard.

import { h, render } from "../ui/dom.js";
import { empty } from "../ui/parts.js";
import { grow, PAGE, unfold } from "./fold.js";
import { layOut } from "./layout.js";
import { links } from "./links.js";
import { nodeCard } from "./node-card.js";

/** @import { Row } from "./fold.js" */
/** @import { Box } from "./layout.js" */

export class TreeView {
  element = h("div", { class: "tree", role: "tree", "aria-label": "Nodes" });
  /** @type {Map<string, boolean>} */
  #opened = new Map();
  /** @type {Map<string, number>} */
  #pages = new Map();
  /** @type {Tree.View} */
  #view = { items: [] };
  /** @type {Row[]} */
  #rows = [];
  /** The key of the row that Tab stops at. */
  #current = "";
  #onSelect;

  /** @param {(name: string) => void} onSelect */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    let width = 0;
    new ResizeObserver(([{ contentRect }]) => {
      if (width !== contentRect.width) requestAnimationFrame(() => this.draw());
      width = contentRect.width;
    }).observe(this.element);
  }

  /** Forgets what was folded by hand, so that every match of a new search shows. */
  resetFolding() {
    this.#opened.clear();
  }

  /** @param {Tree.View} view */
  draw(view = this.#view) {
    this.#view = view;
    if (!this.element.isConnected) return;
    const rows = unfold(grow(view.items), { opened: this.#opened, pages: this.#pages, ...view });
    const { boxes, height, isIndented, labelWidth } = layOut(rows, this.element.clientWidth);
    this.#rows = rows;
    if (!rows.some((row) => row.key === this.#current)) this.#current = rows[0]?.key ?? "";
    this.element.classList.toggle("indented", isIndented);
    this.element.style.setProperty("min-height", `${height}px`);
    this.element.style.setProperty("--label-width", `${labelWidth}px`);
    const hasNoMatch = rows.length === 0 && view.wanted;
    render(
      this.element,
      links(boxes, isIndented, view.detours ?? {}),
      rows.map((row) => this.#card(row, /** @type {Box} */ (boxes.get(row)))),
      hasNoMatch && empty("search", "No node matches", "Search by name, label or state."),
    );
  }

  /** @param {Row} row @param {Box} box */
  #card(row, { x, y, width, height }) {
    const { item, below } = row.branch;
    const props = {
      class: item.isFaint && !row.more ? "node faint" : "node",
      role: "treeitem",
      "data-key": row.key,
      "data-state": row.more ? undefined : item.state,
      "aria-level": row.depth + 1,
      "aria-selected": row.key === this.#view.selected,
      "aria-expanded": below > 0 && !row.more ? row.children.length > 0 : undefined,
      tabindex: row.key === this.#current ? 0 : -1,
      style: { translate: `${x}px ${y}px`, width: `${width}px`, height: `${height}px` },
      onclick: () => this.#choose(row),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#press(event, row),
    };
    return h(
      "div",
      props,
      nodeCard(row, () => this.#fold(row, row.children.length === 0)),
    );
  }

  /** @param {Row} row */
  #choose(row) {
    const { name } = row.branch.item;
    this.#current = row.key;
    if (!row.more) return this.#onSelect(name);
    this.#pages.set(name, (this.#pages.get(name) ?? PAGE) + PAGE);
    this.draw();
  }

  /** @param {Row} row @param {boolean} isOpen */
  #fold(row, isOpen) {
    this.#opened.set(row.branch.item.name, isOpen);
    this.draw();
  }

  focus() {
    /** @type {HTMLElement | null} */ (this.element.querySelector('[tabindex="0"]'))?.focus();
  }

  /** @param {Row | undefined} row */
  #goTo(row) {
    if (!row) return;
    this.#current = row.key;
    this.draw();
    this.focus();
  }

  /** @param {KeyboardEvent} event @param {Row} row */
  #press(event, row) {
    const [rows, isOpen] = [this.#rows, row.children.length > 0];
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowDown: () => this.#goTo(rows[rows.indexOf(row) + 1]),
      ArrowUp: () => this.#goTo(rows[rows.indexOf(row) - 1]),
      ArrowRight: () => (isOpen ? this.#goTo(row.children[0]) : this.#fold(row, true)),
      ArrowLeft: () => (isOpen ? this.#fold(row, false) : this.#goTo(row.parent)),
      Home: () => this.#goTo(rows[0]),
      End: () => this.#goTo(rows.at(-1)),
      Enter: () => this.#choose(row),
      " ": () => this.#choose(row),
    };
    const action = event.altKey || event.ctrlKey || event.metaKey ? undefined : actions[event.key];
    if (action) event.preventDefault();
    action?.();
  }
}
