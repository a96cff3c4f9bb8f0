import { adminButton } from "../app/actions.js";
import { ApiError, mayWrite, request, session } from "../app/api.js";
import { watchOverview } from "../app/overview.js";
import { href } from "../app/route.js";
import { toast } from "../ui/dialog.js";
import { h, render } from "../ui/dom.js";
import { dateAndTime } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import {
  button,
  card,
  cardHead,
  empty,
  failure,
  field,
  heading,
  notice,
  options,
  padded,
  prose,
} from "../ui/parts.js";

/** @type {[string, string][]} */
const LIFETIMES = [
  ["3600", "an hour"],
  ["86400", "a day"],
  ["604800", "a week"],
];
/** What the API answers when a fleet runs without tokens. */
const NO_TOKENS = 409;

/** Quotes a word for a POSIX shell. @param {string} word */
function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {AbortSignal} signal @returns {Child} */
export function gatewayPage(signal) {
  const text = { autocapitalize: "off", spellcheck: "false" };
  const name = h("input", {
    ...text,
    name: "name",
    required: true,
    pattern: "[\\w.\\-]{1,64}",
    placeholder: "gate-7",
  });
  const parent = h("input", {
    ...text,
    type: "url",
    required: true,
    list: "parents",
    value: location.origin,
  });
  const broker = h("input", { ...text, type: "url", placeholder: "mqtt://127.0.0.1" });
  const labels = h("input", {
    ...text,
    name: "labels",
    pattern: "\\s*([^\\s=,]+=[^\\s,]+\\s*)*",
    placeholder: "site=harbour",
  });
  const ingest = h("input", { type: "checkbox" });
  const lifetime = h("select", {}, options(LIFETIMES));
  const [parents, outcome, arrival] = [
    h("datalist", { id: "parents" }),
    h("div"),
    h("div", { class: "padded", role: "status" }),
  ];
  render(
    outcome,
    empty(
      "tree",
      "The command appears here",
      "Paste it on the gateway. It dials out, so it needs no open port.",
    ),
  );
  /** @type {{nodes: Api.Node[], awaited?: string}} */
  const known = { nodes: [] };

  function drawArrival() {
    const { nodes, awaited } = known;
    const hasJoined = nodes.some((node) => node.name === awaited && node.state === "up");
    const link = h("a", { href: href("fleet", { node: awaited }) }, "See it in the fleet");
    render(
      arrival,
      awaited &&
        (hasJoined
          ? notice("good", `${awaited} has joined. `, link)
          : notice("quiet", `Waiting for ${awaited} to join…`)),
    );
  }

  /** @returns {Promise<{command: string, remark: Child}>} */
  async function invite() {
    const body = {
      role: "join",
      name: name.value,
      parent: parent.value,
      uses: 1,
      expires_seconds: Number(lifetime.value),
    };
    try {
      /** @type {Api.JoinToken} */
      const { command, expires } = await request("POST", "v1/tokens", body, signal);
      return {
        command,
        remark: h(
          "p",
          "muted",
          `Its token works once, until ${dateAndTime(expires)} UTC, and is not shown again.`,
        ),
      };
    } catch (error) {
      if (!(error instanceof ApiError && error.status === NO_TOKENS)) throw error;
      if (!error.message.includes("--insecure")) throw error;
      const words = [
        "fog-node",
        "--name",
        body.name,
        "--data",
        body.name,
        "--parent",
        body.parent,
        "--insecure",
      ];
      const remark = notice(
        "warn",
        prose("This fleet runs with `--insecure`, so it has no tokens."),
      );
      return { command: words.map(quoted).join(" "), remark };
    }
  }

  async function submit() {
    if (known.nodes.some((node) => node.name === name.value && node.state !== "retired")) {
      throw new Error(`the fleet already has a node \`${name.value}\``);
    }
    const { command, remark } = await invite();
    const flags = [
      ...(broker.value ? ["--mqtt", broker.value] : []),
      ...(ingest.checked ? ["--ingest"] : []),
      ...labels.value.split(/\s+/).flatMap((label) => (label ? ["--label", label] : [])),
    ];
    render(outcome, padded(pasteable([command, ...flags.map(quoted)].join(" ")), remark));
    outcome.scrollIntoView({ block: "nearest" });
    known.awaited = name.value;
    drawArrival();
  }

  const follow = (/** @type {Api.Overview} */ { nodes }) => {
    known.nodes = nodes;
    // The demo serves this page on a port that nodes cannot dial.
    if (session.isDemo) parent.defaultValue = nodes.find((node) => !node.parent)?.address ?? "";
    const listening = nodes.filter((node) => node.address && node.state === "up");
    render(
      parents,
      listening.map((node) => h("option", { value: node.address }, node.name)),
    );
    drawArrival();
  };
  watchOverview(signal, follow, () => {});

  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit().catch((error) => render(outcome, padded(failure(error))));
  };
  const form = h(
    "form",
    { class: "card", onsubmit },
    cardHead("1. Describe it"),
    padded(
      !mayWrite() && notice("info", "Only an admin's token can add a gateway."),
      field("Name", name, "Letters, digits, dots, hyphens and underscores."),
      field("Parent", parent, "The coordinator or a relay, as the gateway reaches it."),
      field("MQTT broker", broker, "Optional: where its devices publish."),
      h("label", "check", ingest, "Take in events over HTTP"),
      field("Labels", labels, "Optional, with spaces between them."),
      parents,
    ),
    h(
      "footer",
      "tools",
      field("Valid for", lifetime),
      adminButton("Make the command", () => {}, { type: "submit", class: "button primary" }),
    ),
  );
  return [
    heading("Add a gateway", "One command enrols it, and it starts on the fleet's rules."),
    h("div", "split even", form, card("2. Run this on it", null, outcome, arrival)),
  ];
}

/** @param {string} command */
function pasteable(command) {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(command);
      toast(notice("good", "Copied."));
    } catch {
      toast(
        notice("warn", "This browser does not let the page copy. Click the command to select it."),
      );
    }
  };
  // A line may break between words, but not after the hyphens of a flag.
  const words = command.split(/( )/).map((word) => (word.trim() ? h("span", {}, word) : word));
  return [h("pre", "code command", words), h("div", "tools", button([icon("copy"), "Copy"], copy))];
}
