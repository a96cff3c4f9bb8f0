// The page of `fogcep simulate --html`.

import { linkLegend } from "../draw/links.js";
import { resultList, settled } from "../draw/result-list.js";
import { TreeView } from "../draw/tree.js";
import { brand } from "../ui/brand.js";
import { h, render } from "../ui/dom.js";
import { counted, duration, timeOfDay } from "../ui/format.js";
import { parseJson } from "../ui/json.js";
import { card, heading, options, padded } from "../ui/parts.js";
import { themeButton } from "../ui/theme.js";
import { courses, strategies, totals } from "./figures.js";
import { itemsAt } from "./moment.js";
import { Player } from "./player.js";
import { story } from "./story.js";
import { headlines, remarks, verdict } from "./verdict.js";

const LATEST = { happenings: 20, results: 20 };

/** @type {Simulation.Page} */
const page = parseJson(document.querySelector("#simulation")?.textContent ?? "");
const { scenario, seed, runs, timeline } = page;
const [{ report, strategy }] = runs;
const happenings = story(page);

/** @type {string | undefined} */
let selected;
const player = new Player(timeline, happenings, draw);
const tree = new TreeView((name) => {
  selected = name === selected ? undefined : name;
  render(overall, totals(page, selected));
  draw();
});
const rules = Object.keys(timeline.plans).map(
  (name) => /** @type {[string, string]} */ ([name, `Rule: ${name}`]),
);
const view = h(
  "select",
  { "aria-label": "What the tree shows", onchange: draw },
  options([["", "All traffic"], ...rules]),
);
const search = h("input", {
  type: "search",
  "aria-label": "Find nodes by name or state",
  placeholder: "Find nodes",
  oninput: draw,
});
const [log, arrivals, overTime] = [h("div", "padded"), h("div"), h("div", "figures")];
const overall = h("div", "figures", totals(page, undefined));

function draw() {
  const { at } = player;
  const words = search.value.trim().toLowerCase();
  const wanted = (/** @type {Tree.Item} */ { name, state }) =>
    `${name} ${state}`.toLowerCase().includes(words);
  tree.draw({ items: itemsAt(page, at, view.value), selected, wanted: words ? wanted : undefined });

  const past = happenings.filter((happening) => happening.at <= at).slice(-LATEST.happenings);
  const entries = past
    .reverse()
    .map(({ at, words, note }) =>
      h(
        "li",
        {},
        h("div", "spread", words, h("time", "muted", timeOfDay(timeline.start_ms + at))),
        h("div", "muted", note),
      ),
    );
  const placeholder = happenings.length
    ? "Nothing yet. Press Play, or drag through time."
    : "Nothing changes in this scenario.";
  render(log, past.length ? h("ul", "feed", entries) : h("p", "muted", placeholder));

  const come = timeline.results.filter(
    (entry) => entry.at <= at && ["", entry.result.rule].includes(view.value),
  );
  const results = settled(come.map((entry) => entry.result).reverse()).slice(0, LATEST.results);
  render(arrivals, results.length ? resultList(results) : padded(h("p", "muted", "None yet.")));
  render(
    overTime,
    courses(page, at, (time) => player.seek(time)),
  );
}

const lead = [
  counted(timeline.nodes.length, "node"),
  counted(report.events.sent, "event"),
  duration(timeline.span_ms / 1000),
  `strategy ${strategy}`,
  `seed ${seed}`,
];
const stage = h(
  "section",
  "card",
  h("header", "card-head", view, search),
  h("div", "canvas", tree.element),
  linkLegend(false),
);
document.title = `${scenario} · fogcep simulation`;
document.body.replaceChildren(
  h(
    "header",
    "top report",
    brand(),
    h("span", "muted", "Simulation"),
    h("div", "tools", themeButton()),
  ),
  h(
    "main",
    "page",
    heading(scenario, lead.map((fact) => fact.replace(" ", "\u00a0")).join(" · "), verdict(report)),
    headlines(runs),
    player.element,
    h(
      "div",
      "split playback",
      stage,
      h(
        "div",
        "news",
        card("What has happened", null, log),
        card("Latest results", null, arrivals),
      ),
    ),
    overTime,
    overall,
    strategies(runs),
    remarks(report, timeline.left_out),
  ),
);
player.seek(0);
