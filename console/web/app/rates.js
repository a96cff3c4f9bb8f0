// The API gives counters. Their rates are taken here, between the console's own readings.

/** A rate is taken over about this long, so that it is steady and still prompt. */
const WINDOW_MS = 10_000;
/** Readings further apart than this are not compared. */
const STALE_MS = 60_000;
const KEPT_RATES = 40;

/** @type {Map<string, {readings: {at: number, count: number}[], rates: number[]}>} */
const counters = new Map();

/** @param {string} key @param {number} count @param {number} at */
export function record(key, count, at) {
  const counter = counters.get(key) ?? { readings: [], rates: [] };
  counters.set(key, counter);
  const { readings, rates } = counter;
  const last = readings.at(-1);
  // A counter falls when its node restarts.
  if (last && (count < last.count || at - last.at > STALE_MS)) readings.length = 0;
  while (readings.length > 1 && at - readings[1].at >= WINDOW_MS) readings.shift();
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
