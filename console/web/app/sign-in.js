import { brand } from "../ui/brand.js";
import { h } from "../ui/dom.js";
import { failure, field } from "../ui/parts.js";

/** @param {(token: string) => void} onToken @param {string} [refusal] Why the last try failed. */
export function signIn(onToken, refusal) {
  const token = h("input", {
    type: "password",
    name: "token",
    required: true,
    // An HTTP header cannot hold other characters.
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "current-password",
  });
  const hint = [
    "The first is in ",
    h("code", {}, "admin.token"),
    " in the coordinator's data folder. ",
    h("code", {}, "fogcep token --role read"),
    " makes one that may only look.",
  ];
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    onToken(token.value.trim());
  };
  requestAnimationFrame(() => token.focus());
  const form = h(
    "form",
    { class: "card padded", onsubmit },
    h("h1", {}, "Sign in"),
    refusal && failure(refusal),
    field("API token", token, hint),
    h("button", "button primary", "Sign in"),
  );
  return h("main", "gate", brand(), form);
}
