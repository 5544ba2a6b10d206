// What was spent: by day, in the reader's time zone, and by model, folder and schedule.

import { h, show } from "./dom.js";
import { costOf, dollars, tokens } from "./format.js";
import { keepCurrent, kinds } from "./live.js";
import { choice, stat, table } from "./widgets.js";

const PERIODS = [7, 30, 90];
const dayName = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

function lastDays(count) {
  const now = new Date();
  return Array.from(
    { length: count },
    (_, n) => new Date(now.getFullYear(), now.getMonth(), now.getDate() - count + 1 + n),
  );
}

const isoDay = (day) => new Date(day - day.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

/** The least round number, with a round half, that is not below `value`. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

function chart(days, rows) {
  const spent = new Map(rows.map((row) => [row.day, row]));
  const top = ceiling(Math.max(0, ...rows.map((row) => row.totalCost)) || 1);
  function bar(day) {
    const row = spent.get(isoDay(day)) ?? { totalCost: 0 };
    const label = `${dayName.format(day)}: ${costOf(row)}`;
    const ink = h("div");
    ink.style.height = `${(row.totalCost / top) * 100}%`;
    return h("div.bar", { role: "img", "aria-label": label, title: label }, ink);
  }
  const labels = (selector, texts) =>
    h(
      selector,
      { "aria-hidden": "true" },
      texts.map((text) => h("span", null, text)),
    );
  return h(
    "div.chart.card",
    { role: "group", "aria-label": "Cost by day" },
    labels(
      "div.scale",
      [top, top / 2, 0].map((cost) => dollars(cost)),
    ),
    h("div.bars", null, days.map(bar)),
    labels("div.days", [days[0], days[days.length >> 1], days.at(-1)].map(dayName.format)),
  );
}

function breakdown(title, rows, nameOf) {
  const dearest = rows.filter(nameOf).sort((a, b) => b.totalCost - a.totalCost);
  const cells = (row) => [
    nameOf(row),
    tokens(row.inputTokens),
    tokens(row.outputTokens),
    costOf(row),
  ];
  return (
    dearest.length > 0 &&
    h("div.amounts", null, table([title, "Input", "Output", "Cost"], dearest.map(cells)))
  );
}

function report(days, [byDay, byModel, byFolder, bySchedule], names) {
  const { total } = byDay;
  const today = byDay.rows.find((row) => row.day === isoDay(days.at(-1))) ?? { totalCost: 0 };
  const cached = total.inputTokens
    ? `${Math.round((100 * total.cacheReadTokens) / total.inputTokens)}%`
    : "–";
  const stats = [
    stat(`Last ${days.length} days`, costOf(total)),
    stat("Today", costOf(today)),
    stat("Tokens", tokens(total.inputTokens + total.outputTokens)),
    stat("Input from cache", cached),
  ];
  return h(
    "div.stack",
    null,
    h("div.stats", null, stats),
    chart(days, byDay.rows),
    breakdown("Model", byModel.rows, (row) => row.model),
    breakdown("Folder", byFolder.rows, (row) => row.workspace),
    breakdown("Schedule", bySchedule.rows, (row) => names[row.schedule] || row.schedule),
  );
}

export function cost(view) {
  let period = 30;
  const body = h("div");
  const refresh = keepCurrent(view, kinds("run.ended"), async () => {
    const days = lastDays(period);
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const ask = (group) =>
      view.hub.call("usage.report", { by: [group], since: days[0].getTime(), timeZone });
    const reports = await Promise.all(["day", "model", "workspace", "schedule"].map(ask));
    const { schedules } = await view.hub.call("schedule.list", { limit: 1000 });
    const names = Object.fromEntries(schedules.map((each) => [each.scheduleId, each.name]));
    show(body, [days, reports, names], (known) => report(...known));
  });
  const periods = choice(
    "Period",
    PERIODS.map((days) => [days, `${days} days`]),
    period,
    (days) => {
      period = days;
      refresh();
    },
  );
  return h(
    "div.page",
    null,
    h("div.column.wide", null, h("header.title", null, h("h1", null, "Cost"), periods), body),
  );
}
