// A session's transcript. It stays at the end until the reader scrolls away, and then holds still.

import { h, sync } from "./dom.js";
import { entriesOf } from "./entries.js";
import { clock, dollars, duration, plural } from "./format.js";
import { icon } from "./icons.js";
import { markdown } from "./markdown.js";
import { Stretch } from "./stretch.js";
import { pictures, toolCall } from "./tools.js";
import { action, badge, facts, sessionLink, toast } from "./widgets.js";

const NEAR_PX = 40;
const FRAME_MS = 50;

function ending({
  reason,
  text,
  turns = 0,
  duration_ms = 0,
  usage = {},
  child_usage = {},
  timestamp,
}) {
  const cost = dollars(
    (usage.cost ?? 0) + (child_usage.cost ?? 0),
    usage.unpriced || child_usage.unpriced,
  );
  const totals = facts(
    badge(reason),
    plural(turns, "turn"),
    duration(duration_ms),
    cost,
    clock(timestamp),
  );
  return h("div", null, text && markdown(text), h("div.ending", null, totals));
}

const DRAW = {
  user: ({ text, images }) => h("div.user", null, text, pictures(images)),
  assistant: ({ text }) => markdown(text),
  thinking: ({ text, open }) =>
    h("details.thinking", { open }, h("summary", null, "Reasoning"), h("p", null, text)),
  tool: toolCall,
  verdict: ({ asker, name, question, approved, text }) =>
    h(
      "div.aside",
      null,
      icon("team"),
      `${asker}: ${question ?? name}`,
      badge(!approved ? "denied" : question ? "answered" : "allowed"),
      text,
    ),
  child: ({ child_id, name, reason }) =>
    h(
      "div.aside",
      null,
      icon("team"),
      h("a", { href: sessionLink(child_id) }, name),
      reason ? badge(reason) : "started",
    ),
  notice: ({ text }) => h("div.notice", null, text),
  end: ending,
};

/** `at` is a sequence to open it at. `tail` goes below the last entry. */
export function transcript(view, sessionId, at, tail) {
  let pinned = !at;
  let lastTop = 0;
  let timer = 0;
  let moving = Promise.resolve();
  const stretch = new Stretch(view, sessionId, () => {
    if (pinned) stretch.dropOldest();
    timer ||= setTimeout(draw, FRAME_MS);
  });
  // One move at a time: each starts from where the last one left the stretch.
  const move = (step) =>
    (moving = moving
      .catch(() => {})
      .then(step)
      .then(draw));
  const toEnd = () =>
    move(async () => {
      if (stretch.hasLater) await stretch.open();
      pinned = true;
    });
  const turnPage = (step) => () => {
    pinned = false;
    return move(step);
  };

  const list = h("div.entries", { role: "log", "aria-live": "off" });
  const earlier = action(
    "button.more",
    "Show earlier",
    turnPage(() => stretch.earlier()),
  );
  const later = action(
    "button.more.later",
    "Show later",
    turnPage(() => stretch.hasLater && stretch.later()),
  );
  const latest = action("button.latest", [icon("down"), "Latest"], toEnd);
  const column = h("div.column", null, earlier, list, later, tail);
  const scroller = h(
    "div.scroller",
    { tabIndex: 0, role: "region", "aria-label": "Transcript" },
    column,
  );
  earlier.hidden = later.hidden = latest.hidden = true;

  function settle() {
    if (pinned) scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
    latest.hidden = !stretch.hasLater && (pinned || atEnd());
  }

  function draw() {
    timer = 0;
    const top = scroller.getBoundingClientRect().top;
    // Two, because the first may be a call that an earlier page completes and replaces.
    const seen = pinned
      ? []
      : [...list.children]
          .filter((entry) => entry.getBoundingClientRect().bottom > top)
          .slice(0, 2);
    const anchors = seen.map((entry) => [entry, entry.getBoundingClientRect().top]);
    const drawEntry = (entry) =>
      Object.assign(DRAW[entry.kind](entry), { sequence: entry.sequence });
    sync(
      list,
      entriesOf(stretch.records),
      (entry) => entry.key,
      drawEntry,
      (entry) => entry.version,
    );
    [earlier.hidden, later.hidden] = [!stretch.hasEarlier, !stretch.hasLater];
    const [anchor, was] = anchors.find(([entry]) => entry.isConnected) ?? [];
    if (anchor) scroller.scrollTop += anchor.getBoundingClientRect().top - was;
    settle();
  }

  const atEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_PX;
  scroller.onscroll = () => {
    if (scroller.scrollTop === lastTop) return; // not the reader's doing
    pinned = !stretch.hasLater && atEnd();
    lastTop = scroller.scrollTop;
    latest.hidden = pinned;
  };
  const resizes = new ResizeObserver(settle);
  [column, scroller].forEach((element) => resizes.observe(element));
  view.signal.addEventListener("abort", () => resizes.disconnect());

  function showFound() {
    const found = at && [...list.children].find((entry) => entry.sequence >= at);
    if (!found) return;
    found.classList.add("found");
    found.scrollIntoView({ block: "center" });
  }
  function load() {
    move(() => stretch.open(at)).then(showFound, (error) => {
      toast(error.message);
      view.hub.addEventListener("up", load, { once: true, signal: view.signal });
    });
  }
  load();
  return { element: h("div.transcript", null, scroller, latest), toEnd };
}
