// A team: its members, the board of its tasks, and what they have told one another.

import { h, show } from "./dom.js";
import { clock, sentence } from "./format.js";
import { keepCurrent, kinds } from "./live.js";
import { badge, empty, facts, sessionLink } from "./widgets.js";

const COLUMNS = ["pending", "in_progress", "blocked", "completed"];
const RECENT = 50;

function member({ id, status, sessionId, rolePrompt, branch }) {
  const name = sessionId ? h("a", { href: sessionLink(sessionId) }, id) : id;
  const top = h("div.top", null, h("strong", null, name), badge(status));
  return h(
    "div.tile.card",
    null,
    top,
    h("p", { title: rolePrompt }, rolePrompt),
    branch && facts(branch),
  );
}

function task({ id, title, description, summary, assignee, blockedBy }) {
  const waits = blockedBy.length > 0 && `waits for ${blockedBy.join(", ")}`;
  const text = summary || description;
  return h(
    "div.tile.card",
    null,
    h("strong", null, title),
    h("p", { title: text }, text),
    facts(id, assignee, waits),
  );
}

function lane(status, tasks) {
  const own = tasks.filter((each) => each.status === status);
  const title = h("h3", null, badge(status), h("span.muted", null, String(own.length)));
  return h("section.lane", { "aria-label": sentence(status) }, title, own.map(task));
}

function activity({ mail, log, runs }) {
  const notes = [
    ...mail.map((m) => [
      m.createdAt,
      `${m.fromAgentId} → ${m.toAgentId}`,
      `${m.subject}: ${m.body}`,
    ]),
    ...log.map((entry) => [entry.createdAt, `${entry.agentId}: ${entry.kind}`, entry.summary]),
    ...runs.map((run) => [
      run.endedAt ?? run.startedAt ?? Date.now(),
      `${run.agentId}: ${run.status}`,
      run.error || run.resultSummary || run.messagePreview,
    ]),
  ];
  const note = ([time, who, text]) =>
    h(
      "div.tile",
      null,
      h("div.top", null, h("strong", null, who), h("span.muted", null, clock(time))),
      h("p", { title: text }, text),
    );
  return notes
    .sort((a, b) => b[0] - a[0])
    .slice(0, RECENT)
    .map(note);
}

const outcome = ({ title, status, fragments }) =>
  h(
    "div.tile.card",
    null,
    h("div.top", null, h("strong", null, title), badge(status)),
    facts(...fragments.map((part) => part.section)),
  );

function whole(team) {
  if (!team)
    return empty("team", "This session has no team", "A prompt that starts with /team forms one.");
  const part = (title, selector, items) =>
    items.length > 0 && [h("h2", null, title), h(selector, null, items)];
  return h(
    "div.report",
    null,
    part("Members", "div.tiles", team.members.map(member)),
    part(
      "Board",
      "div.board",
      COLUMNS.map((status) => lane(status, team.tasks)),
    ),
    part("Outcomes", "div.tiles", team.outcomes.map(outcome)),
    part("Activity", "div.feed.card", activity(team)),
  );
}

export function board(view, sessionId) {
  const page = h("div.page");
  keepCurrent(view, kinds("team."), async () => {
    show(page, (await view.hub.call("team.get", { sessionId })).team, whole);
  });
  return page;
}
