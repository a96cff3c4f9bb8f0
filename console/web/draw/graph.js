// What is built on what: each statement stands to the right of all that it reads.

import { h, svg } from "../ui/dom.js";

const NODE = { width: 196, height: 48 };
const PITCH = { x: 276, y: 60 };

/** @typedef {{name: string, reads: string[], href: string, body: Child, kind: string}} Vertex */

/** @param {Vertex[]} vertices */
export function graph(vertices) {
  const places = arrange(vertices);
  const edges = [...places].flatMap(([name, to]) =>
    to.vertex.reads.map((read) => {
      const from = places.get(read);
      if (!from) return undefined;
      const [x, y, end] = [from.x + NODE.width, from.y + NODE.height / 2, to.y + NODE.height / 2];
      const d = `M${x} ${y}C${x + 44} ${y} ${to.x - 44} ${end} ${to.x - 3} ${end}m-5 -4l5 4l-5 4`;
      return svg("path", { d, "data-key": `${read} ${name}` });
    }),
  );
  const boxes = [...places.values()].map(({ vertex: { name, reads, href, body, kind }, x, y }) => {
    const style = {
      translate: `${x}px ${y}px`,
      width: `${NODE.width}px`,
      height: `${NODE.height}px`,
    };
    const title = reads.length ? `${name} reads ${reads.join(", ")}` : name;
    return h(
      "a",
      { class: "vertex", "data-kind": kind, href, style, title, "data-key": name },
      body,
    );
  });
  const extent = (/** @type {"x" | "y"} */ axis) =>
    Math.max(0, ...[...places.values()].map((place) => place[axis]));
  const style = {
    width: `${extent("x") + NODE.width}px`,
    height: `${extent("y") + NODE.height}px`,
  };
  return h("div", "graph", h("div", { style }, svg("svg", { "aria-hidden": true }, edges), boxes));
}

/** @param {Vertex[]} vertices */
function arrange(vertices) {
  const levels = levelsOf(vertices);
  /** @type {Map<string, {vertex: Vertex, x: number, y: number}>} */
  const places = new Map();
  const columns = [...Map.groupBy(vertices, ({ name }) => levels.get(name) ?? 0)];
  for (const [level, column] of columns.sort(([a], [b]) => a - b)) {
    // Each vertex goes as near to the middle of its inputs as the vertices above it allow.
    const wish = (/** @type {Vertex} */ { reads }) => {
      const ys = reads.flatMap((read) => places.get(read)?.y ?? []);
      return ys.length ? ys.reduce((sum, y) => sum + y) / ys.length : 0;
    };
    const wishes = column.map((vertex) => ({ vertex, y: wish(vertex) })).sort((a, b) => a.y - b.y);
    let free = 0;
    for (const { vertex, y } of wishes) {
      const place = { vertex, x: level * PITCH.x, y: column.length > 2 ? free : Math.max(free, y) };
      places.set(vertex.name, place);
      free = place.y + PITCH.y;
    }
  }
  return places;
}

/** A cycle, which can pass through a table, is cut where it is first met. @param {Vertex[]} vertices */
function levelsOf(vertices) {
  const inputs = new Map(vertices.map(({ name, reads }) => [name, reads]));
  /** @type {Map<string, number>} */
  const levels = new Map();
  /** @param {string} name @returns {number} */
  const levelOf = (name) => {
    if (!levels.has(name)) {
      levels.set(name, -1);
      levels.set(name, 1 + Math.max(-1, ...(inputs.get(name) ?? []).map(levelOf)));
    }
    return levels.get(name) ?? 0;
  };
  for (const { name } of vertices) levelOf(name);
  return levels;
}
