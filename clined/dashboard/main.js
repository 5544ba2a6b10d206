// The page's frame: signing in, the navigation, and the state of the connection.

import { changesApprovals } from "./approvals.js";
import { signIn } from "./auth.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { Hub } from "./hub.js";
import { icon } from "./icons.js";
import { listenForKeys } from "./keys.js";
import { keepCurrent } from "./live.js";
import { SECTIONS, router } from "./router.js";
import { applyTheme, settings } from "./settings.js";
import { toast } from "./widgets.js";

const logo = () => h("img.logo", { src: "logo.svg", alt: "" });

function showSignedOut(why) {
  const advice = h("p.muted", null, "For a new link, run this on the hub's machine:");
  document.title = "clined";
  fill(
    document.body,
    h(
      "main.gate",
      null,
      logo(),
      h("h1", null, why),
      advice,
      h("pre.command.card", null, "clined dashboard"),
    ),
  );
}

function showDashboard() {
  const hub = new Hub({});
  const life = new AbortController();
  const { signal } = life;

  const [main, dialog, waiting] = [h("main"), settings(), h("span.count")];
  const link = (name) =>
    h("a", { href: `#/${name}` }, icon(name), sentence(name), name === "inbox" && waiting);
  const links = Object.keys(SECTIONS).map((name) => [name, link(name)]);
  const openSettings = () => dialog.showModal();
  const rail = h(
    "nav.rail",
    { "aria-label": "Main" },
    h("div.brand", null, logo(), "clined"),
    links.map(([, element]) => element),
    h("button", { onclick: openSettings }, icon("settings"), "Settings"),
  );
  const offline = h(
    "div.offline",
    { role: "status", hidden: true },
    "The hub cannot be reached. Reconnecting…",
  );
  fill(document.body, rail, h("div.stage", null, offline, main), dialog);

  const route = router(main, hub, signal);
  function draw() {
    const section = route();
    for (const [name, element] of links) element.ariaCurrent = name === section ? "page" : null;
  }
  function go(hash) {
    location.hash = hash;
    draw();
  }
  draw();
  addEventListener("hashchange", draw, { signal });
  listenForKeys(go, openSettings, signal);

  hub.on("up", () => (offline.hidden = true));
  hub.on("down", () => (offline.hidden = false));
  hub.on("notice", toast);
  hub.on("signedout", (why) => {
    life.abort();
    showSignedOut(why);
  });
  keepCurrent({ hub, signal }, changesApprovals, async () => {
    const { length } = (await hub.call("approval.list")).approvals;
    waiting.textContent = length || "";
    document.title = length ? `(${length}) clined` : "clined";
  });
}

applyTheme();
// A new link that is opened in this tab changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#code=") && location.reload());
signIn().then(showDashboard, (error) => showSignedOut(error.message));
