// Dialogs, confirmations and toasts.

import { h } from "./dom.js";
import { button, cardHead, iconButton, padded } from "./parts.js";

const TOAST_MS = 6000;

/** Shows a dialog until it is closed, or the page changes. @param {string} title @param {Child[]} body */
export function openDialog(title, ...body) {
  const close = () => dialog.close();
  const head = cardHead(title, iconButton("close", "Close", close));
  const props = { class: "card", "aria-label": title, closedby: "any" };
  const dialog = h("dialog", { ...props, onclose: () => dialog.remove() }, head, body);
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Asks before something that is hard to undo.
 * @param {string} title @param {Child} consequence @param {string} action
 * @returns {Promise<boolean>}
 */
export function confirmed(title, consequence, action) {
  const cancel = button("Cancel", () => dialog.close(), { autofocus: true });
  const proceed = button(action, () => dialog.close("yes"), { class: "button primary" });
  const dialog = openDialog(title, padded(consequence), h("footer", "tools", cancel, proceed));
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")),
  );
}

/** Shows a note, which disappears by itself unless it `stays`. @param {Element} note */
export function toast(note, stays = false) {
  const shown = h(
    "div",
    "toast",
    note,
    iconButton("close", "Dismiss", () => shown.remove()),
  );
  document.querySelector("#toasts")?.append(shown);
  if (!stays) setTimeout(() => shown.remove(), TOAST_MS);
}
