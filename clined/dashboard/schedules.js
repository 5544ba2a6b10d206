// Schedules, and the history of each.

import { h, show, sync } from "./dom.js";
import { clock, duration, folderName, relative, sentence } from "./format.js";
import { randomId } from "./hub.js";
import { keepCurrent, kinds } from "./live.js";
import { action, backLink, badge, empty, facts, sessionLink, stat, table } from "./widgets.js";

const PAGE = 25;
const CAUSES = { slot: "On time", manual: "By hand", event: "Event" };
const changes = kinds("schedule.", "execution.");

const state = ({ enabled, nextRunAt, event }) =>
  !enabled ? "paused" : nextRunAt || event ? "enabled" : "done";
const timing = ({ event, runAt, cronPattern }) =>
  event ? `on ${event}` : runAt ? "once" : h("code", null, cronPattern);

function row(schedule) {
  const { scheduleId, name, next, lastStatus, current } = schedule;
  return h(
    "a.row",
    { href: `#/schedules/${scheduleId}`, "aria-current": current ? "page" : null },
    h("div.top", null, h("strong", null, name || scheduleId), h("span.muted", null, next)),
    facts(badge(schedule.enabled && lastStatus ? lastStatus : state(schedule)), timing(schedule)),
  );
}

/** `{ element, select(scheduleId) }` */
export function scheduleList(view) {
  let [schedules, selected] = [[], undefined];
  const [rows, errors] = [h("div.rows"), h("div.stack")];
  const none = empty(
    "schedules",
    "No schedules",
    "Make one with ",
    h("code", null, "clined schedule create"),
    ".",
  );
  none.hidden = true;
  function select(scheduleId) {
    selected = scheduleId;
    const shown = schedules.map((each) => ({
      ...each,
      current: each.scheduleId === selected,
      next: each.nextRunAt && relative(each.nextRunAt),
    }));
    sync(rows, shown, (schedule) => schedule.scheduleId, row);
  }
  keepCurrent(view, changes, async () => {
    const listing = await view.hub.call("schedule.list", { limit: 1000 });
    schedules = listing.schedules;
    none.hidden = schedules.length > 0;
    select(selected);
    sync(
      errors,
      listing.specErrors,
      ({ file }) => file,
      ({ file, error }) => h("div.notice", null, `${file}: ${error}`),
    );
  });
  const title = h("header.title", null, h("h1", null, "Schedules"));
  return {
    element: h(
      "section.list",
      { "aria-label": "Schedules" },
      title,
      h("div.scroller", null, errors, rows, none),
    ),
    select,
  };
}

function execution({ triggeredAt, status, cause, startedAt, endedAt, sessionId, errorMessage }) {
  return [
    [
      sessionId ? h("a", { href: sessionLink(sessionId) }, clock(triggeredAt)) : clock(triggeredAt),
      errorMessage && h("p.muted", null, errorMessage),
    ],
    badge(status),
    CAUSES[cause] ?? sentence(cause),
    startedAt && endedAt ? duration(endedAt - startedAt) : "–",
  ];
}

function details(hub, { schedule, stats, executions }, more) {
  const { scheduleId, enabled, nextRunAt } = schedule;
  const zone = schedule.cronPattern && !schedule.runAt && schedule.timezone;
  const about = facts(
    badge(state(schedule)),
    timing(schedule),
    zone,
    folderName(schedule.workspaceRoot),
    folderName(schedule.modelSelection.modelId),
  );
  const heading = h(
    "header.heading",
    null,
    backLink("#/schedules", "All schedules"),
    h("div.about", null, h("h1", { title: scheduleId }, schedule.name || scheduleId), about),
    action("button", enabled ? "Pause" : "Resume", () =>
      hub.call(enabled ? "schedule.disable" : "schedule.enable", { scheduleId }),
    ),
    action("button.primary", "Run now", () =>
      hub.call("schedule.trigger", { scheduleId, wait: false, executionId: `crun_${randomId()}` }),
    ),
  );
  const ran = stats.totalRuns > 0;
  const report = h(
    "div.report",
    null,
    schedule.pausedReason && h("div.notice", null, schedule.pausedReason),
    h(
      "div.stats",
      null,
      stat("Next run", nextRunAt ? clock(nextRunAt) : "–"),
      stat("Runs", String(stats.totalRuns)),
      stat("Succeeded", ran ? `${Math.round(stats.successRate * 100)}%` : "–"),
      stat("Average time", ran ? duration(stats.avgDurationSeconds * 1000) : "–"),
    ),
    h("h2", null, "Prompt"),
    h("div.user", null, schedule.prompt),
    h("h2", null, "History"),
    executions.length
      ? table(["Triggered", "Result", "Cause", "Time"], executions.map(execution))
      : h("p.muted", null, "It has not run yet."),
    more,
  );
  return h("div", null, heading, report);
}

export function schedule(view, scheduleId) {
  if (!scheduleId)
    return h(
      "div.page",
      null,
      empty("schedules", "Pick a schedule", "See its history, pause it, or run it now."),
    );
  const page = h("div.page");
  let limit = PAGE;
  const more = action("button.more", "Show more", () => {
    limit *= 2;
    refresh();
  });
  const refresh = keepCurrent(view, changes, async () => {
    const ask = (name) => view.hub.call(`schedule.${name}`, { scheduleId, limit });
    const known = Object.assign(
      ...(await Promise.all(["get", "stats", "list_executions"].map(ask))),
    );
    more.hidden = known.executions.length < limit;
    show(page, known, () => details(view.hub, known, more));
  });
  return page;
}
