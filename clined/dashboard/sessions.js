// The list of sessions, newest first, and the search over what was said in them.

import { h, sync } from "./dom.js";
import { costOf, folderName, relative } from "./format.js";
import { icon } from "./icons.js";
import { keepCurrent, kinds } from "./live.js";
import { action, empty, facts, sessionBadge, sessionLink } from "./widgets.js";

const PAGE = 50;
const MOST = 1000; // beyond that, search

const listed = ({ sessionId, metadata, status, cwd, updatedAt, aggregateUsage }) => ({
  sessionId,
  href: sessionLink(sessionId),
  title: String(metadata.title || sessionId),
  status,
  facts: [folderName(cwd), costOf(aggregateUsage)],
  when: relative(updatedAt),
});

const found = ({ sessionId, sequence, title, snippet, workspaceRoot, startedAt }) => ({
  sessionId,
  href: sessionLink(sessionId, `/at/${sequence}`),
  title: title || sessionId,
  snippet,
  facts: [folderName(workspaceRoot)],
  when: relative(Date.parse(startedAt)),
});

function row(item) {
  return h(
    "a.row",
    { href: item.href, "aria-current": item.current ? "page" : null },
    h("div.top", null, h("strong", null, item.title), h("span.muted", null, item.when)),
    item.snippet && h("p", null, item.snippet),
    facts(item.status && sessionBadge(item.status), ...item.facts),
  );
}

/** `{ element, select(sessionId) }` */
export function sessionList(view) {
  let [limit, items, selected] = [PAGE, [], undefined];
  const search = h("input", {
    type: "search",
    placeholder: "Search sessions",
    "aria-label": "Search sessions",
    maxLength: 500,
  });
  const rows = h("div.rows");
  const none = empty(
    "sessions",
    "No sessions yet",
    "Runs from here, the terminal and schedules all appear in this list.",
  );
  const noMatch = empty(
    "search",
    "Nothing matches",
    "Search looks in prompts, answers, commands and titles.",
  );
  const more = action("button.more", "Show more", () => {
    limit += PAGE;
    refresh();
  });
  none.hidden = noMatch.hidden = more.hidden = true;

  const draw = () =>
    sync(
      rows,
      items.map((item) => ({ ...item, current: item.sessionId === selected })),
      (item) => item.sessionId,
      row,
    );
  const refresh = keepCurrent(
    view,
    kinds("session.", "run.", "prompt.", "approval.", "model."),
    async () => {
      const query = search.value.trim();
      items = query
        ? (await view.hub.call("session.search", { query, limit })).hits.map(found)
        : (await view.hub.call("session.list", { limit, rootOnly: true })).sessions.map(listed);
      draw();
      none.hidden = items.length > 0 || Boolean(query);
      noMatch.hidden = items.length > 0 || !query;
      more.hidden = items.length < limit || limit >= MOST;
    },
  );
  search.oninput = () => {
    limit = PAGE;
    refresh();
  };

  const add = h("a.button.primary", { href: "#/new" }, icon("plus"), "New run");
  const element = h(
    "section.list",
    { "aria-label": "Sessions" },
    h("header.title", null, h("h1", null, "Sessions"), add),
    h("label.search", null, icon("search"), search),
    h("div.scroller", null, rows, none, noMatch, more),
  );
  function select(sessionId) {
    selected = sessionId;
    draw();
  }
  return { element, select };
}
