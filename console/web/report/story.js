// What happened, in words: each change, and each switch of the plan.

import { duration, listed } from "../ui/format.js";

/** @typedef {{at: number, words: string, note: string, tone: Tone, isChange: boolean}} Happening */

/** @type {Record<string, [Tone, string] | undefined>} */
const CHANGES = {
  crash: ["bad", "crashes"],
  cut: ["bad", "is cut off"],
  leave: ["bad", "leaves for good"],
  restart: ["good", "starts again"],
  heal: ["good", "is connected again"],
  join: ["good", "joins"],
  move: ["info", "is told to move"],
  apply: ["info", "takes new rules"],
};

/** @param {Simulation.Change} change */
export function changeInWords({ kind, node }) {
  return `${node} ${CHANGES[kind]?.[1] ?? kind}`;
}

/** Everything that happened, in order of time. @param {Simulation.Page} page @returns {Happening[]} */
export function story({ runs: [{ report }], timeline }) {
  const changes = report.changes.map((change) => ({
    at: Date.parse(change.at) - timeline.start_ms,
    words: changeInWords(change),
    note:
      change.recovered_ms > 0 ? `Flows settle after ${duration(change.recovered_ms / 1000)}` : "",
    tone: CHANGES[change.kind]?.[0] ?? "info",
    isChange: true,
  }));
  const switches = timeline.switches.map(({ at, moved, fallback }) => ({
    at,
    words: fallback
      ? "A staged fallback takes over"
      : moved.length
        ? "Nodes filter and forward"
        : "Back to the plan",
    note:
      fallback ?? (moved.length ? `No fallback is staged for the move of ${listed(moved)}` : ""),
    tone: /** @type {Tone} */ ("info"),
    isChange: false,
  }));
  return [...changes, ...switches].sort((a, b) => a.at - b.at);
}
