// Where a tree's cards and links go: in columns if there is room, and else indented.

/** @import { Row } from "./fold.js" */
/** @typedef {{x: number, y: number, width: number, height: number}} Box */

const CARD = { narrowest: 168, widest: 216, height: 76 };
const SPACING = 20;
/** The room between two columns, which holds the links and their labels. */
const GAP = { least: 124, most: 260 };
/** Room beside the last column for a card's fold button. */
const MARGIN = 40;
const INDENT = 22;
/** An indented card holds its link's label too. */
const INDENTED_HEIGHT = 102;
/** The distance from a parent's card to the trunk of its links. */
const STEM = 28;
const BEND = 12;
export const WIDEST_LINK = 13;

/** @param {Row[]} rows @param {number} width */
export function layOut(rows, width) {
  const depth = Math.max(1, ...rows.map((row) => row.depth));
  const margin = rows.some((row) => row.branch.below > 0 && row.children.length === 0) ? MARGIN : 0;
  // What is left over goes to the cards and to the gaps in equal parts.
  const spare = width - margin - (depth + 1) * CARD.narrowest - depth * GAP.least;
  const card = Math.min(CARD.widest, CARD.narrowest + Math.floor(spare / (2 * depth + 1)));
  const gap = Math.min(GAP.most, Math.floor((width - margin - card) / depth) - card);
  const isIndented = spare < 0;
  const boxes = isIndented ? indented(rows, width) : inColumns(rows, card, gap);
  const height = Math.max(0, ...[...boxes.values()].map((box) => box.y + box.height));
  return { boxes, height, isIndented, labelWidth: gap - STEM - WIDEST_LINK };
}

/** @param {Row[]} rows @param {number} width @returns {Map<Row, Box>} */
function indented(rows, width) {
  const boxes = new Map();
  let y = 0;
  for (const row of rows) {
    const x = Math.min(row.depth * INDENT, width / 3);
    const height = row.parent && !row.more ? INDENTED_HEIGHT : CARD.height;
    boxes.set(row, { x, y, width: width - x, height });
    y += height + SPACING;
  }
  return boxes;
}

/** @param {Row[]} rows @param {number} width @param {number} gap */
function inColumns(rows, width, gap) {
  /** @type {Map<Row, Box>} */
  const boxes = new Map();
  const pitch = CARD.height + SPACING;
  let leaves = 0;
  /** @param {Row} row @returns {number} */
  const place = (row) => {
    const ys = row.children.map(place);
    // Centred on many children, a parent would be a long way down the page.
    const y = ys.length
      ? Math.min((ys[0] + ys[ys.length - 1]) / 2, ys[0] + 3 * pitch)
      : pitch * leaves++;
    boxes.set(row, { x: row.depth * (width + gap), y, width, height: CARD.height });
    return y;
  };
  rows.filter((row) => !row.parent).forEach(place);
  return boxes;
}

/**
 * A link's path. Its commands are always the same, so that it can glide to a new place.
 * @param {Box} parent @param {Box} child @param {boolean} isIndented
 */
export function linkPath(parent, child, isIndented) {
  const to = child.y + child.height / 2;
  if (isIndented) {
    const x = parent.x + INDENT / 2;
    return `M${x} ${parent.y + parent.height}V${to - 8}q0 8 8 8H${child.x}`;
  }
  const [start, from] = [parent.x + parent.width, parent.y + parent.height / 2];
  const radius = Math.min(BEND, Math.abs(to - from) / 2);
  const drop = Math.sign(to - from) * radius;
  const [first, second] = [`q${radius} 0 ${radius} ${drop}`, `q0 ${drop} ${radius} ${drop}`];
  return `M${start} ${from}h${STEM - radius}${first}V${to - drop}${second}H${child.x}`;
}

/** The way from a node to its backup. @param {Box} backup @param {Box} child */
export function detourPath(backup, child) {
  const [x, y] = [backup.x + backup.width, backup.y + backup.height / 2];
  const [middle, end] = [(x + child.x) / 2, child.y + child.height - 16];
  return `M${x} ${y}C${middle} ${y} ${middle} ${end} ${child.x} ${end}`;
}
