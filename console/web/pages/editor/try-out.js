// Runs the editor's rules over some events, and changes nothing in the fleet.

import { at, get, queryOf, request } from "../../app/api.js";
import { latestOnly } from "../../app/repeat.js";
import { resultList } from "../../draw/result-list.js";
import { h, render } from "../../ui/dom.js";
import { counted, grouped, sentence } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { writeJson } from "../../ui/json.js";
import {
  button,
  card,
  failure,
  field,
  loading,
  notice,
  options,
  padded,
  prose,
} from "../../ui/parts.js";

/** How many events of each stream are fetched. */
const RECENT = 2000;
const SAMPLE = '{"stream": "heat", "ts": "2026-03-02T09:15:00Z", "room": "lab", "deg": 55}';

/** @typedef {{file: Api.RuleFile, known: string[]}} Subject Checked rules, and their streams that the fleet has. */

export class TryOut {
  #events = h("textarea", {
    class: "code",
    rows: 5,
    wrap: "off",
    spellcheck: "false",
    placeholder: SAMPLE,
  });
  #stream = h("select");
  #node = h("input", { placeholder: "All nodes", autocapitalize: "off", spellcheck: "false" });
  #outcome = h("div", { "aria-live": "polite" });
  #fetch = button("Use recent events", () => this.#attempt(this.#fetchRecent));
  #run = button([icon("play"), "Try"], () => this.#attempt(this.#try));
  element = card(
    "Try it out",
    [this.#fetch, this.#run],
    padded(
      field("Events, as JSON Lines or as CSV with a header", this.#events),
      h(
        "div",
        "pair",
        field("Their stream", this.#stream),
        field("Take recent events from", this.#node),
      ),
    ),
    this.#outcome,
  );
  /** @type {Subject | undefined} */
  #subject;
  #nextSignal;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.#nextSignal = latestOnly(signal);
    this.awaitRules();
  }

  /** Nothing can be tried until the text as it now stands has been checked. */
  awaitRules() {
    this.#subject = undefined;
    this.#run.disabled = this.#fetch.disabled = true;
  }

  /**
   * @param {Api.RuleFile} file Text without mistakes.
   * @param {string[]} streams Those that its rules need. @param {Api.Statement[]} current The fleet's statements.
   */
  setRules(file, streams, current) {
    const known = streams.filter((stream) => current.some(({ name }) => name === stream));
    this.#subject = { file, known };
    [this.#run.disabled, this.#fetch.disabled] = [false, known.length === 0];
    const named = streams.map((name) => /** @type {[string, string]} */ ([name, name]));
    render(this.#stream, options([["", "As each row says"], ...named]));
  }

  /** @param {(subject: Subject, signal: AbortSignal) => Promise<Child>} task */
  async #attempt(task) {
    if (!this.#subject) return;
    const signal = this.#nextSignal();
    render(this.#outcome, loading());
    const shown = await task
      .call(this, this.#subject, signal)
      .catch((error) => padded(failure(error)));
    if (!signal.aborted) render(this.#outcome, shown);
  }

  /** @param {Subject} subject @param {AbortSignal} signal */
  async #fetchRecent(subject, signal) {
    /** @type {Api.Events[]} */
    const answers = await Promise.all(
      subject.known.map((stream) =>
        get(
          at`v1/streams/${stream}/events` +
            queryOf({ last: RECENT, node: this.#node.value.trim() }),
          signal,
        ),
      ),
    );
    // Before a busy stream's first fetched event, the other streams would seem to be alone.
    const full = answers.filter(({ events }) => events.length === RECENT);
    const from = Math.max(...full.map(({ events }) => Date.parse(events[0].ts)));
    const events = answers
      .flatMap((answer) => answer.events)
      .filter(({ ts }) => Date.parse(ts) >= from);
    this.#events.value = events.map(writeJson).join("\n");
    this.#stream.value = "";
    return this.#try(subject, signal, [...new Set(answers.flatMap((answer) => answer.problems))]);
  }

  /** @param {Subject} subject @param {AbortSignal} signal @param {string[]} [problems] */
  async #try({ file }, signal, problems = []) {
    const body = { files: [file], events: this.#events.value, stream: this.#stream.value || null };
    /** @type {Api.Trial} */
    const trial = await request("POST", "v1/try", body, signal);
    const shown =
      trial.results.length < trial.count &&
      ` The first ${grouped(trial.results.length)} are shown.`;
    const reasons = h(
      "ul",
      {},
      trial.reasons.map((reason) => h("li", {}, prose(reason))),
    );
    return [
      padded(
        h(
          "p",
          {},
          h("strong", {}, counted(trial.count, "result")),
          ` from ${counted(trial.events, "event")}.`,
          shown,
        ),
        trial.rejected > 0 &&
          notice("warn", `${counted(trial.rejected, "row")} rejected:`, reasons),
        [...problems, ...trial.problems].map((problem) => notice("warn", prose(sentence(problem)))),
      ),
      trial.count > 0 && h("div", { class: "scroll", tabindex: 0 }, resultList(trial.results)),
    ];
  }
}
