import { at, get } from "../../app/api.js";
import { watchOverview } from "../../app/overview.js";
import { latestOnly } from "../../app/repeat.js";
import { href, params, setParams } from "../../app/route.js";
import { linkLegend } from "../../draw/links.js";
import { TreeView } from "../../draw/tree.js";
import { h, render } from "../../ui/dom.js";
import { empty, failure, heading, loading, options } from "../../ui/parts.js";
import { loadsOf, matching, treeItems } from "./items.js";
import { newsPanel } from "./news-panel.js";
import { nodePanel } from "./node-panel.js";
import { rulePanel } from "./rule-panel.js";
import { summary } from "./summary.js";

/** @param {AbortSignal} signal @returns {Child} */
export function fleetPage(signal) {
  /** @type {{overview?: Api.Overview, plan?: Api.Locationment, loss?: Api.Loss}} */
  const known = {};
  const tree = new TreeView((node) => {
    choose({ node: node === params().node ? undefined : node });
    if (params().node) panel.scrollIntoView({ block: "nearest" });
  });
  const [trouble, stats, invitation] = [h("div"), h("dl", "stats"), h("div")];
  const panel = h("aside", { class: "card panel", "aria-label": "Details" }, loading());
  const view = h("select", {
    "aria-label": "What the tree shows",
    onchange: () => {
      choose({ rule: view.value, node: undefined });
      if (view.value) panel.scrollIntoView({ block: "nearest" });
    },
  });
  const search = h("input", {
    type: "search",
    "aria-label": "Find nodes by name, label or state",
    placeholder: "Find nodes",
    value: params().find,
    oninput: () => {
      tree.resetFolding();
      setParams({ find: search.value });
      draw();
    },
  });

  function chosen() {
    const { node, rule } = params();
    return {
      node: known.overview?.nodes.find(({ name }) => name === node),
      rule: known.overview?.rules.find(({ name }) => name === rule),
    };
  }

  function draw() {
    const { overview, plan, loss } = known;
    if (!overview) return;
    const { node, rule } = chosen();
    const loads = loadsOf(overview);
    render(stats, summary(overview, loads));
    render(view, options([["", "All traffic"], ...overview.rules.map(ruleChoice)], rule?.name));
    view.value = rule?.name ?? "";
    render(invitation, overview.nodes.length === 1 && noGateways());
    tree.draw({
      items: treeItems(overview.nodes, loads, rule && plan?.shares),
      selected: node?.name,
      wanted: matching(overview.nodes, search.value),
      detours: node?.state === "up" ? loss?.moves : undefined,
    });
    if (node)
      render(
        panel,
        nodePanel(node, loads.get(node.name), loss, {
          close: () => close("node"),
          refresh,
        }),
      );
    else if (rule)
      render(
        panel,
        rulePanel(rule, plan, () => close("rule")),
      );
    else render(panel, newsPanel(overview));
  }

  const nextSignal = latestOnly(signal);
  async function fetchDetails() {
    const [{ node, rule }, own] = [chosen(), nextSignal()];
    try {
      [known.plan, known.loss] = await Promise.all([
        rule && get(at`v1/rules/${rule.name}/placement`, own),
        node && get(at`v1/nodes/${node.name}/fallback`, own),
      ]);
      render(trouble);
    } catch (error) {
      if (!own.aborted) render(trouble, failure(error));
    }
    if (!own.aborted) draw();
  }

  /** @param {{node?: string, rule?: string}} choice */
  function choose(choice) {
    setParams(choice);
    known.loss = undefined;
    if ("rule" in choice) known.plan = undefined;
    draw();
    fetchDetails();
  }

  /** @param {"node" | "rule"} choice */
  function close(choice) {
    choose({ [choice]: undefined });
    tree.focus();
  }

  const refresh = watchOverview(
    signal,
    (overview) => {
      known.overview = overview;
      return fetchDetails();
    },
    (error) => render(trouble, !known.overview && failure(error)),
  );

  const stage = h(
    "section",
    "card",
    h("header", "card-head", view, search),
    h("div", "canvas", tree.element, invitation),
    linkLegend(true),
  );
  return [
    heading("Fleet", "Every node, and what each link carries."),
    trouble,
    stats,
    h("div", "split", stage, panel),
  ];
}

/** @param {Api.Rule} rule @returns {[string, string]} */
function ruleChoice({ name }) {
  return [name, `Rule: ${name}`];
}

function noGateways() {
  const add = h("a", { class: "button primary", href: href("gateway") }, "Add a gateway");
  return empty(
    "tree",
    "The cloud is alone",
    "Gateways take in events where they happen, and appear here as they join.",
    add,
  );
}
