// The fleet's nodes as the tree draws them.

import { rateOf } from "../../app/rates.js";
import { againstEverything } from "../../draw/links.js";
import { nodeFigures, withShare } from "../../draw/node-card.js";
import { duration, size } from "../../ui/format.js";

/** @param {Api.Node} node */
export function stateOf({ state, problems, parent, uplinks }) {
  if (state !== "up") return state;
  if (problems.length > 0) return "troubled";
  return parent !== null && uplinks.indexOf(parent) > 0 ? "on backup" : "up";
}

/**
 * For each node that is up, the bytes a second on its uplink, and what they would be if every event
 * from it and from below it were shipped.
 * @param {Api.Overview} overview @returns {Map<string, Tree.Load>}
 */
export function loadsOf({ nodes, links }) {
  const parents = new Map(
    nodes.filter((it) => it.state === "up").map((it) => [it.name, it.parent]),
  );
  const live = links.filter(({ node }) => parents.has(node));
  /** @type {Map<string, Tree.Load>} */
  const loads = new Map(live.map(({ node }) => [node, { sent: rateOf(`sent ${node}`) }]));
  for (const { node, event_bytes } of live) {
    const own = (event_bytes ?? 0) * (rateOf(`accepted ${node}`) ?? 0);
    // The set is iterated as it grows. It also ends a cycle, which a move can cause for a moment.
    const way = new Set([node]);
    for (const name of way) {
      const load = loads.get(name);
      if (!load) break;
      load.whole = (load.whole ?? 0) + own;
      way.add(parents.get(name) ?? name);
    }
  }
  return loads;
}

/**
 * @param {Api.Node[]} nodes @param {Map<string, Tree.Load>} loads
 * @param {Api.Share[] | undefined} shares The shares of the chosen rule.
 */
export function treeItems(nodes, loads, shares) {
  const shareOf = new Map(shares?.map((share) => [share.node, share]));
  return nodes.map((node) => {
    const { sent, whole } = loads.get(node.name) ?? {};
    /** @type {Tree.Item} */
    const item = {
      name: node.name,
      parent: node.parent,
      state: stateOf(node),
      isFaint: node.state === "retired",
      body: nodeFigures([
        ["lag", duration(node.lag_seconds)],
        ["memory", size(node.memory_bytes)],
        ["journal", size(node.journal_bytes)],
      ]),
      link:
        node.state === "up"
          ? { look: "live", sent, whole, label: againstEverything(sent, whole) }
          : { look: "broken", label: "no link" },
    };
    return shares ? withShare(item, shareOf.get(node.name)) : item;
  });
}

/** Makes a test for the nodes whose name, label or state holds each word. @param {Api.Node[]} nodes @param {string} search */
export function matching(nodes, search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return undefined;
  const found = nodes.filter((node) => {
    const labels = Object.entries(node.labels).map((label) => label.join("="));
    const text = [node.name, stateOf(node), ...labels].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const names = new Set(found.map((node) => node.name));
  return (/** @type {Tree.Item} */ item) => names.has(item.name);
}
