// Small charts that stretch to their container. Series differ by their dashes as well as by colour.

import { h, svg } from "../ui/dom.js";

/** @typedef {{name: string, values: (number | null)[]}} Series */

/**
 * Draws values on a square of 100. Sparse values become stems, with no line between them.
 * @param {(number | null)[]} values @param {number} top
 */
function line(values, top) {
  const [step, isSparse] = [100 / Math.max(values.length - 1, 1), values.includes(null)];
  const points = values.map((value, index) => {
    if (value === null) return "";
    const [x, y] = [index * step, 100 - (100 * value) / top].map((at) => at.toFixed(2));
    return isSparse ? `M${x} 100V${y}` : `${index ? "L" : "M"}${x} ${y}`;
  });
  return points.join("");
}

/** @param {Record<string, unknown>} props @param {Child[]} children */
function canvas(props, ...children) {
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", ...props }, children);
}

/** A small chart of a rate's history, to stand beside its current value. @param {number[]} values */
export function sparkline(values) {
  const d = values.length > 1 ? line(values, Math.max(...values) * 1.2 || 1) : "M0 100H100";
  const area = svg("path", { class: "area", d: `${d}V100H0z` });
  return canvas({ class: "sparkline", "aria-hidden": true }, area, svg("path", { d }));
}

/** @param {Child[]} labels One for each series. @param {string} [kind] */
export function seriesLegend(labels, kind = "line") {
  const entry = (/** @type {Child} */ label, /** @type {number} */ index) =>
    h("li", {}, h("span", `swatch ${kind} series-${index}`), label);
  return h("ul", "legend", labels.map(entry));
}

/**
 * Lines over time, with their values at a cursor.
 * @param {object} chart
 * @param {string} chart.title
 * @param {Series[]} chart.series
 * @param {(value: number) => string} chart.format
 * @param {string[]} chart.ticks Labels, spread evenly along the time axis.
 * @param {number[]} chart.highlights Moments to point out, from 0 to 1.
 * @param {number} chart.cursor From 0 to 1.
 * @param {(share: number) => void} chart.onSeek
 */
export function timeChart({ title, series, format, ticks, highlights, cursor, onSeek }) {
  const top = Math.max(...series.flatMap(({ values }) => values.map((value) => value ?? 0))) || 1;
  const onpointer = (/** @type {PointerEvent} */ event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    if (event.buttons === 1) onSeek((event.clientX - left) / width);
  };
  const plot = canvas(
    {
      class: "plot",
      role: "img",
      "aria-label": title,
      onpointerdown: onpointer,
      onpointermove: onpointer,
    },
    svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
    svg("path", { class: "highlights", d: highlights.map((at) => `M${100 * at} 0V100`).join("") }),
    series
      .map(({ values }, index) => svg("path", { class: `series-${index}`, d: line(values, top) }))
      .reverse(),
    svg("path", { class: "cursor", d: `M${100 * cursor} 0V100` }),
  );
  const labels = series.map(({ name, values }) => {
    const value = values[Math.floor(cursor * (values.length - 1))];
    return [name, value !== null && h("strong", {}, format(value))];
  });
  const axis = (/** @type {string} */ name, /** @type {string[]} */ words) =>
    h(
      "div",
      { class: name, "aria-hidden": true },
      words.map((word) => h("span", {}, word)),
    );
  const scale = axis("y-axis", [top, top / 2, 0].map(format));
  return h("figure", "chart", seriesLegend(labels), scale, plot, axis("x-axis", ticks));
}

/**
 * Groups of bars on one scale, each with its figure.
 * @param {{label: Child, values: number[], note?: Child}[]} rows
 * @param {(value: number) => string} format
 */
export function barChart(rows, format, leastTop = 0) {
  const top = Math.max(leastTop, ...rows.flatMap((row) => row.values)) || 1;
  const row = (/** @type {(typeof rows)[0]} */ { label, values, note }) => {
    const bars = values.map((value, index) => {
      const fill = h("span", { class: `fill series-${index}`, style: { "--share": value / top } });
      return h("div", "bar", fill, h("span", {}, format(value)));
    });
    return [h("dt", {}, label, note && h("small", "muted", note)), h("dd", {}, bars)];
  };
  return h("dl", "bars", rows.map(row));
}
