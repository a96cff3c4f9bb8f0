import { adminButton, command } from "../../app/actions.js";
import { at, get, mayWrite, request } from "../../app/api.js";
import { latestOnly } from "../../app/repeat.js";
import { href, params } from "../../app/route.js";
import { confirmed } from "../../ui/dialog.js";
import { h, render } from "../../ui/dom.js";
import { button, cardHead, failure, field, options } from "../../ui/parts.js";
import { rulesHeading } from "../rules/heading.js";
import { CodeEditor } from "./code-editor.js";
import { EXAMPLES } from "./examples.js";
import { TableFiles } from "./table-files.js";
import { TryOut } from "./try-out.js";
import { difference, FILE, isSound, verdict } from "./verdict.js";

/** The text is checked once typing has paused for this long. */
const PAUSE_MS = 250;
/** @type {[string, string][]} */
const STARTS = [
  ["", "now"],
  ["3600", "an hour ago"],
  ["86400", "a day ago"],
];

/** @param {AbortSignal} signal @returns {Child} */
export function editorPage(signal) {
  const { name = "" } = params();
  // Text that has not been applied survives a visit to another page.
  const draft = `fogcep.draft.${name}`;
  /** @type {Api.Statement[]} */
  let current = [];
  const stored = () =>
    current
      .filter((it) => it.name === name)
      .map((it) => `${it.text}\n`)
      .join("\n");

  const [editor, tables, tryOut] = [
    new CodeEditor(changed),
    new TableFiles(changed),
    new TryOut(signal),
  ];
  const [tools, changes] = [h("div", "tools"), h("div", "padded")];
  const findings = h("div", { class: "padded", id: "verdict", "aria-live": "polite" });
  const picker = h("select", {
    "aria-label": "Statement",
    onchange: () => location.assign(href("rules/editor", { name: picker.value })),
  });
  const since = h("select", {}, options(STARTS));
  const applyButton = adminButton("Apply", apply, { class: "button primary", disabled: true });
  const file = () => ({ name: FILE, text: editor.text, tables: tables.for(editor.text) });

  const nextSignal = latestOnly(signal);
  function changed() {
    const own = nextSignal();
    applyButton.disabled = true;
    tryOut.awaitRules();
    render(
      tools,
      editor.text !== stored() && button("Discard edits", discard),
      stored() && adminButton("Remove…", remove),
    );
    const fail = (/** @type {unknown} */ error) => own.aborted || render(findings, failure(error));
    setTimeout(() => own.aborted || check(own).catch(fail), PAUSE_MS);
    if (editor.text === stored()) sessionStorage.removeItem(draft);
    else sessionStorage.setItem(draft, editor.text);
  }

  /** @param {AbortSignal} own */
  async function check(own) {
    const sent = file();
    /** @type {Api.Checked | undefined} */
    const checked = sent.text.trim()
      ? await request("POST", "v1/check", { files: [sent] }, own)
      : undefined;
    own.throwIfAborted();
    const compiles = checked?.mistakes.length === 0;
    const diffs = checked && compiles ? difference(checked, current) : [];
    editor.markMistakes(checked?.mistakes.filter((mistake) => mistake.file === FILE) ?? []);
    render(
      findings,
      checked ? verdict(checked, (mistake) => editor.select(mistake)) : examples(editor),
    );
    const nothing = !checked
      ? "Nothing yet."
      : compiles
        ? "Nothing: the fleet already has this."
        : "Mend the mistakes to see.";
    render(changes, diffs.length > 0 ? diffs : h("p", "muted", nothing));
    if (checked && compiles) tryOut.setRules(sent, checked.streams, current);
    applyButton.disabled = !(
      mayWrite() &&
      isSound(checked) &&
      (diffs.length > 0 || Object.keys(sent.tables).length > 0)
    );
  }

  async function load() {
    current = /** @type {Api.Catalog} */ (await get("v1/catalog", signal)).statements;
    const named = current.map(
      (it) => /** @type {[string, string]} */ ([it.name, `${it.kind} ${it.name}`]),
    );
    render(picker, options([["", "New statements"], ...named], name));
    editor.text = sessionStorage.getItem(draft) ?? stored();
  }

  function discard() {
    editor.text = stored();
  }

  /** @param {boolean} isDone */
  function finish(isDone) {
    if (isDone) sessionStorage.removeItem(draft);
    if (signal.aborted) return;
    if (isDone) location.assign(href("rules"));
    else changed();
  }

  async function apply() {
    applyButton.disabled = true;
    const body = { files: [file()], since_seconds: Number(since.value) || null };
    finish(
      await command(
        "POST",
        "v1/apply",
        body,
        ({ version }) => `The fleet runs version ${version}.`,
      ),
    );
  }

  async function remove() {
    const consequence =
      "Its stored results stay. A rollback brings it back, but not what it had in progress.";
    if (await confirmed(`Remove ${name}?`, consequence, "Remove")) {
      finish(await command("DELETE", at`v1/rules/${name}`, undefined, () => `${name} is removed.`));
    }
  }

  load().catch((error) => render(findings, failure(error)));
  const source = h(
    "section",
    "card",
    h("header", "card-head", picker, tools),
    editor.element,
    tables.element,
    findings,
  );
  const outcome = h(
    "section",
    "card",
    cardHead("What apply would do"),
    changes,
    h("footer", "tools", field("New rules begin", since), applyButton),
  );
  return [
    rulesHeading("Statements may use the streams and rules that the fleet already has."),
    h("div", "split even", source, h("div", "stack", outcome, tryOut.element)),
  ];
}

/** @param {CodeEditor} editor */
function examples(editor) {
  const offer = (/** @type {[string, string]} */ [label, text]) =>
    button(
      label,
      () => {
        editor.text = text;
      },
      { class: "button small" },
    );
  return h(
    "div",
    "tools",
    h("span", "muted", "Write above, or start from:"),
    [...EXAMPLES].map(offer),
  );
}
