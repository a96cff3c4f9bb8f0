// What surrounds every page: the navigation, and a notice when the coordinator is away.

import { editorPage } from "../pages/editor/page.js";
import { fleetPage } from "../pages/fleet/page.js";
import { gatewayPage } from "../pages/gateway.js";
import { rejectsPage } from "../pages/rejects.js";
import { resultsPage } from "../pages/results/page.js";
import { historyPage } from "../pages/rules/history.js";
import { rulesPage } from "../pages/rules/page.js";
import { brand } from "../ui/brand.js";
import { h, render } from "../ui/dom.js";
import { empty, iconButton, notice } from "../ui/parts.js";
import { themeButton } from "../ui/theme.js";
import { connection, hasToken, mayWrite, session } from "./api.js";
import { currentPath, href } from "./route.js";

/** Each page by its path, with its title. Those without a slash are in the navigation. */
const PAGES = new Map([
  ["fleet", { title: "Fleet", open: fleetPage }],
  ["rules", { title: "Rules", open: rulesPage }],
  ["rules/editor", { title: "Editor", open: editorPage }],
  ["rules/history", { title: "History", open: historyPage }],
  ["results", { title: "Results", open: resultsPage }],
  ["rejects", { title: "Rejects", open: rejectsPage }],
  ["gateway", { title: "Add a gateway", open: gatewayPage }],
]);

/** @param {AbortSignal} signal Aborts when the user has signed out. @param {() => void} onSignOut */
export function frame(signal, onSignOut) {
  const [nav, main] = [h("nav", { "aria-label": "Pages" }), h("main")];
  const banner = h("div", { class: "banner", role: "status" });
  const away =
    "The coordinator does not answer. This is what it last said; the console keeps trying.";
  connection.addEventListener("silent", () => render(banner, notice("warn", away)), { signal });
  connection.addEventListener("answered", () => render(banner), { signal });

  let page = new AbortController();
  const open = () => {
    page.abort();
    page = new AbortController();
    const path = currentPath() || "fleet";
    const found = PAGES.get(path);
    document.title = `${found?.title ?? "No such page"} · fogcep`;
    render(nav, links(path));
    main.replaceChildren(
      h("div", "page", found?.open(AbortSignal.any([signal, page.signal])) ?? lost()),
    );
  };
  const follow = () => {
    open();
    scrollTo(0, 0);
    main.querySelector("h1")?.focus();
  };
  addEventListener("hashchange", follow, { signal });
  open();

  const tools = h(
    "div",
    "tools",
    session.isDemo && h("span", "tag", "demo"),
    !mayWrite() && h("span", "tag", "read only"),
    themeButton(),
    hasToken() && iconButton("leave", "Sign out", onSignOut),
  );
  const bar = h("header", "top", h("a", { href: href("fleet") }, brand()), nav, tools);
  return [bar, banner, main, h("div", { id: "toasts", role: "status" })];
}

/** @param {string} current */
function links(current) {
  const pages = [...PAGES].filter(([path]) => !path.includes("/"));
  return pages.map(([path, { title }]) =>
    h(
      "a",
      { href: href(path), "aria-current": current.split("/")[0] === path ? "page" : undefined },
      title,
    ),
  );
}

function lost() {
  const home = h("a", { class: "button", href: href("fleet") }, "Go to the fleet");
  return empty("search", "No such page", "The address names no page of the console.", home);
}
