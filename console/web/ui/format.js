// Numbers, times and values in words. Times are UTC, as they are in results and logs.

export const NONE = "–";

/** Rounds a number to three digits at most. @param {number} value */
function rounded(value) {
  return String(Number(value.toFixed(value < 1 ? 2 : value < 100 ? 1 : 0)));
}

/** @param {number} value */
export function grouped(value) {
  return Math.round(value).toLocaleString("en");
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1) * 1.024) / 10), units.length - 1);
  return `${power === 0 && bytes >= 1 ? Math.round(bytes) : rounded(bytes / 1024 ** power)} ${units[power]}`;
}

/** @param {number | null | undefined} bytesPerSecond */
export function traffic(bytesPerSecond) {
  return typeof bytesPerSecond === "number" ? `${size(bytesPerSecond)}/s` : NONE;
}

/** @param {number | undefined} perSecond */
export function rate(perSecond) {
  if (perSecond === undefined) return NONE;
  return `${perSecond < 100 ? rounded(perSecond) : grouped(perSecond)}/s`;
}

/** @param {number} share */
export function percent(share) {
  return `${rounded(100 * share)}%`;
}

/** How `sent` compares with `whole`. @param {number} sent @param {number} whole */
export function saving(sent, whole) {
  const saved = 1 - sent / whole;
  return saved >= 0 ? `${percent(saved)} less` : `${percent(-saved)} more`;
}

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (typeof seconds !== "number") return NONE;
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${rounded(seconds)} s`;
  if (seconds < 7200) return `${rounded(seconds / 60)} min`;
  return seconds < 172800 ? `${rounded(seconds / 3600)} h` : `${rounded(seconds / 86400)} d`;
}

/** @param {string | number} time RFC 3339, or milliseconds since the epoch. */
export function dateAndTime(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime())
    ? String(time)
    : date.toISOString().slice(0, -5).replace("T", " ");
}

/** @param {string | number} time */
export function timeOfDay(time) {
  return dateAndTime(time).slice(-8);
}

/** The first few of many names. @param {string[]} names */
export function listed(names, most = 4) {
  const rest = names.length - most;
  const shown = rest > 1 ? [...names.slice(0, most), `${grouped(rest)} more`] : names;
  return new Intl.ListFormat("en-GB").format(shown);
}

/** The API's messages begin in lower case and have no full stop. @param {string} message */
export function sentence(message) {
  return message.charAt(0).toUpperCase() + message.slice(1) + (/[.?!]$/.test(message) ? "" : ".");
}

/** Writes a column's value in full. @param {unknown} value @returns {string} */
export function written(value) {
  if (Array.isArray(value)) return `[${value.map(written).join(", ")}]`;
  if (value === null || typeof value !== "object") return String(value);
  return `{${Object.entries(value)
    .map(([name, part]) => `${name}: ${written(part)}`)
    .join(", ")}}`;
}

/** Writes a column's value briefly: a fraction is rounded, and a time has no zone. @param {unknown} value */
export function brief(value) {
  if (typeof value === "number" && !Number.isInteger(value)) {
    return String(Number(Math.abs(value) < 1 ? value.toPrecision(4) : value.toFixed(4)));
  }
  const isTime = typeof value === "string" && /^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(value);
  return isTime ? dateAndTime(value) : written(value);
}
