import { get } from "./api.js";
import { record } from "./rates.js";
import { repeat } from "./repeat.js";

/** Each reading lists every node, so a large fleet is read less often. */
const PAUSE_MS = { least: 2000, most: 10_000, perNode: 5 };

/**
 * Follows the nodes and the rules. Only the first reading asks every node for a report.
 * @param {AbortSignal} signal
 * @param {(overview: Api.Overview) => Promise<void> | void} onNews
 * @param {(error: unknown) => void} onError
 * @returns {() => void} A function that reads again at once.
 */
export function watchOverview(signal, onNews, onError) {
  let isFirst = true;
  const read = async () => {
    /** @type {Api.Overview} */
    const overview = await get(isFirst ? "v1/overview?fresh=true" : "v1/overview", signal);
    const sent = new Map(overview.links.map((link) => [link.node, link.sent_bytes]));
    for (const { name, accepted, reported } of overview.nodes) {
      record(`accepted ${name}`, accepted, reported);
      record(`sent ${name}`, sent.get(name) ?? 0, reported);
    }
    for (const { name, events, results, reported, copies } of overview.rules) {
      record(`events ${name}`, events, reported, copies);
      record(`results ${name}`, results, reported, copies);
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
