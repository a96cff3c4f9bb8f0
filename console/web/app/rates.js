// The API gives counters. Their rates are taken here, between the reports that the console has seen.

/** A rate is taken over at least about this long, so that it is steady and still prompt. */
const WINDOW_MS = 10_000;
/** Quiet nodes report at different times, so the rate of a sum over several needs this long. */
const SUM_WINDOW_MS = 200_000;
/** Readings further apart than this are not compared. */
const STALE_MS = 1_200_000;
/** A node whose counts move reports again within this time of a fresh reading. */
const NEWS_MS = 4000;
const KEPT_RATES = 40;

/** @type {Map<string, {readings: {at: number, count: number}[], rates: number[], since: number}>} */
const counters = new Map();

/**
 * @param {string} key @param {number} count
 * @param {string | null} reported When the count was taken, if that is known.
 * @param {number} parts How many nodes' counts it is the sum of.
 */
export function record(key, count, reported, parts = 1) {
  const at = reported === null ? Date.now() : Date.parse(reported);
  const span = parts > 1 ? SUM_WINDOW_MS : WINDOW_MS;
  const counter = counters.get(key) ?? { readings: [], rates: [], since: performance.now() };
  counters.set(key, counter);
  const { readings, rates } = counter;
  const last = readings.at(-1);
  if (at === last?.at) {
    // A node that has no news sends no second report.
    if (rates.length === 0 && performance.now() - counter.since > NEWS_MS) rates.push(0);
    return;
  }
  // A counter falls when its node restarts, and a time when its clock is set.
  if (last && (count < last.count || at < last.at || at - last.at > STALE_MS)) readings.length = 0;
  while (readings.length > 1 && at - readings[1].at >= span) readings.shift();
  if (readings.length > 0) rates.push((1000 * (count - readings[0].count)) / (at - readings[0].at));
  rates.splice(0, rates.length - KEPT_RATES);
  readings.push({ at, count });
}

/** A counter's latest rates, oldest first. @param {string} key */
export function ratesOf(key) {
  return counters.get(key)?.rates ?? [];
}

/** A counter's rate per second. It is undefined until the counter has been read twice. @param {string} key */
export function rateOf(key) {
  return ratesOf(key).at(-1);
}
