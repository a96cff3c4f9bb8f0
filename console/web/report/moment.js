// The fleet as it stood at one moment of a simulation.

import { againstEverything } from "../draw/links.js";
import { nodeFigures, withShare } from "../draw/node-card.js";
import { NONE, size } from "../ui/format.js";

/** A link's rate is taken over this many frames, since events come in bursts. */
const SMOOTHING = 6;

/** The last frame that has ended by the time `at`. @param {Simulation.Timeline} timeline @param {number} at */
function frameAt({ span_ms, frames }, at) {
  return Math.floor((at / span_ms) * (frames.length - 1));
}

/** What each node did for a rule. @param {Simulation.Timeline["plans"][string]} changes @param {number} at */
function sharesAt(changes, at) {
  /** @type {Map<string, Api.Share>} */
  const current = new Map();
  for (const { shares, gone } of changes.filter((change) => change.at <= at)) {
    for (const node of gone) current.delete(node);
    for (const share of shares) current.set(share.node, share);
  }
  return current;
}

/** @param {Simulation.Page} page @param {number} at @param {string} rule @returns {Tree.Item[]} */
export function itemsAt({ runs, timeline }, at, rule) {
  const frame = frameAt(timeline, at);
  const [from, until] = [Math.max(0, frame - SMOOTHING), Math.max(frame, 1)];
  const seconds = ((until - from) * timeline.span_ms) / (timeline.frames.length - 1) / 1000;
  const central = runs.find((run) => run.strategy === "central") ?? runs[0];
  const shares = rule ? sharesAt(timeline.plans[rule], at) : undefined;
  return timeline.nodes.map(({ name, states, memory_bytes, journal_bytes }, number) => {
    const { state, parent } = states.findLast((it) => it.at <= at) ?? states[0];
    const [sent, whole] = [runs[0], central].map(
      ({ traffic: { uplinks } }) => (uplinks[number][until] - uplinks[number][from]) / seconds,
    );
    const isRunning = state !== "down" && state !== "absent";
    /** @type {Tree.Item} */
    const item = {
      name,
      parent,
      state,
      isFaint: state === "absent",
      body: nodeFigures([
        ["sent", parent === null ? NONE : size(runs[0].traffic.uplinks[number][frame])],
        ["memory", isRunning ? size(memory_bytes[frame]) : NONE],
        ["journal", isRunning ? size(journal_bytes[frame]) : NONE],
      ]),
      link:
        isRunning && state !== "cut off"
          ? { look: "live", sent, whole, label: againstEverything(sent, whole) }
          : { look: state === "absent" ? "idle" : "broken", label: "no link" },
    };
    return shares ? withShare(item, shares.get(name)) : item;
  });
}
