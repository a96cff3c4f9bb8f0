import { get } from "./api.js";
import { record } from "./rates.js";
import { repeat } from "./repeat.js";

/** Each reading asks every node for a report, so a large fleet is read less often. */
const PAUSE_MS = { least: 2000, most: 10_000, perNode: 5 };

/**
 * Follows the nodes and the rules.
 * @param {AbortSignal} signal
 * @param {(overview: Api.Overview) => Promise<void> | void} onNews
 * @param {(error: unknown) => void} onError
 * @returns {() => void} A function that reads again at once.
 */
export function watchOverview(signal, onNews, onError) {
  let isFirst = true;
  const read = async () => {
    /** @type {Api.Overview} */
    const overview = await get("v1/overview", signal);
    const now = performance.now();
    for (const { name, accepted } of overview.nodes) record(`accepted ${name}`, accepted, now);
    for (const { node, sent_bytes } of overview.links) record(`sent ${node}`, sent_bytes, now);
    for (const { name, events, results } of overview.rules) {
      record(`events ${name}`, events, now);
      record(`results ${name}`, results, now);
    }
    await onNews(overview);
    const { least, most, perNode } = PAUSE_MS;
    // Rates need a second reading.
    const pause = isFirst
      ? least / 2
      : Math.min(most, Math.max(least, perNode * overview.nodes.length));
    isFirst = false;
    return pause;
  };
  return repeat(signal, read, onError);
}
