import { adminButton, command } from "../../app/actions.js";
import { at, get } from "../../app/api.js";
import { watchOverview } from "../../app/overview.js";
import { rateOf, ratesOf } from "../../app/rates.js";
import { href } from "../../app/route.js";
import { sparkline } from "../../draw/charts.js";
import { graph } from "../../draw/graph.js";
import { badge } from "../../ui/badges.js";
import { h, render } from "../../ui/dom.js";
import { duration, grouped, rate, size } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { card, empty, failure, loading, table } from "../../ui/parts.js";
import { rulesHeading } from "./heading.js";
import { stateInWords } from "./words.js";

/** @param {AbortSignal} signal @returns {Child} */
export function rulesPage(signal) {
  const body = h("div", "stack", loading());
  /** @type {Api.Catalog | undefined} */
  let catalog;
  /** @param {Api.Overview} overview */
  const show = async ({ version, rules }) => {
    if (catalog?.version !== version) catalog = await get("v1/catalog", signal);
    const entries = catalog?.statements.filter(({ kind }) => kind !== "const") ?? [];
    const write = h(
      "a",
      { class: "button primary", href: href("rules/editor") },
      icon("plus"),
      "Write a rule",
    );
    const advice = "A rule is a pattern, a query or an alarm over streams of events.";
    render(
      body,
      rules.length > 0
        ? card(`Version ${version}`, write, ruleTable(rules, refresh))
        : h("section", "card", empty("code", "No rules yet", advice, write)),
      entries.length > 0 &&
        card("What is built on what", null, graph(entries.map((entry) => vertex(entry, rules)))),
    );
  };
  const refresh = watchOverview(signal, show, (error) => catalog || render(body, failure(error)));
  return [rulesHeading("How each rule is doing, and what it reads."), body];
}

/** @param {Api.Rule[]} rules @param {() => void} refresh */
function ruleTable(rules, refresh) {
  const rows = rules.map((rule) => {
    const { name, state, copies } = rule;
    const [verb, done] = state === "paused" ? ["Resume", "goes on"] : ["Pause", "is paused"];
    const toggle = () =>
      command(
        "POST",
        at`v1/rules/${name}/${verb.toLowerCase()}`,
        undefined,
        () => `${name} ${done}.`,
      ).then(refresh);
    const small = { class: "button small" };
    const cells = [
      [
        h("a", { class: "name", href: href("rules/editor", { name }) }, name),
        copies > 1 && h("small", "muted", `${grouped(copies)} copies`),
      ],
      [badge(state), h("small", "muted", stateInWords(rule))],
      trend(`events ${name}`, rule.events),
      trend(`results ${name}`, rule.results),
      duration(rule.lag_seconds),
      size(rule.memory_bytes),
      h(
        "div",
        "tools",
        h("a", { ...small, href: href("fleet", { rule: name }) }, "Plan"),
        h("a", { ...small, href: href("results", { rule: name }) }, "Results"),
        adminButton(verb, toggle, small),
      ),
    ];
    return { key: name, cells };
  });
  return table(["Rule", "State", "#Events", "#Results", "#Lag", "#Memory", ""], rows);
}

/** @param {string} counter @param {number} total */
function trend(counter, total) {
  const figures = h(
    "div",
    {},
    rate(rateOf(counter)),
    h("small", "muted", `${grouped(total)} in all`),
  );
  return h("div", "trend", sparkline(ratesOf(counter)), figures);
}

/** @param {Api.Entry} entry @param {Api.Rule[]} rules */
function vertex({ name, kind, form, reads }, rules) {
  const state = rules.find((rule) => rule.name === name)?.state;
  const body = [
    h("span", "name", name),
    h("span", "spread", h("small", "muted", form ?? kind), state && badge(state)),
  ];
  return { name, kind, reads, body, href: href("rules/editor", { name }) };
}
