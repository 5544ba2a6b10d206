// The small parts that several views share.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";

const TONES = {
  busy: ["running", "in_progress"],
  good: ["completed", "success", "enabled", "finalized", "allowed", "answered"],
  wait: ["needs_you", "blocked", "paused", "in_review", "timeout", "max_turns", "max_cost"],
  bad: [
    "failed",
    "error",
    "denied",
    "interrupted",
    "misconfigured",
    "unverified",
    "loop",
    "mistake_limit",
  ],
};

export function badge(status) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(status)) ?? "idle";
  return h(`span.badge.${tone}`, null, sentence(status));
}

export const sessionBadge = (status) => badge(status === "pending" ? "needs_you" : status);
export const sessionLink = (id, rest = "") => `#/sessions/${id}${rest}`;

/** Facts on one line, with dots between. */
export const facts = (...parts) =>
  h(
    "div.facts",
    null,
    parts.filter(Boolean).map((part) => h("span", null, part)),
  );

export const backLink = (href, label) => h("a.back", { href, "aria-label": label }, icon("back"));

export const empty = (symbol, title, ...hint) =>
  h("div.empty", null, icon(symbol), h("h2", null, title), h("p", null, hint));

export const stat = (label, value) =>
  h("div.stat.card", null, h("span.muted", null, label), h("strong", null, value));

export function table(header, rows) {
  const head = h(
    "thead",
    null,
    h(
      "tr",
      null,
      header.map((title) => h("th", { scope: "col" }, title)),
    ),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      null,
      cells.map((cell) => h("td", null, cell)),
    ),
  );
  return h("div.table.card", null, h("table", null, head, h("tbody", null, body)));
}

export function toast(message) {
  const note = h("div.toast", { role: "alert" }, message);
  document.querySelector(".toast")?.remove();
  document.body.append(note);
  setTimeout(() => note.remove(), 8000);
}

/** A button that takes one press at a time, and reports a failure. */
export function action(selector, label, act) {
  async function onclick(event) {
    // The second half of a double click may land on the next approval, which nobody has read.
    if (button.ariaBusy || event.detail > 1) return;
    button.ariaBusy = "true"; // `disabled` would drop the keyboard's focus
    try {
      await act();
    } catch (error) {
      toast(error.message);
    }
    button.ariaBusy = null;
  }
  const button = h(selector, { type: "button", onclick }, label);
  return button;
}

/** One choice of a few, as radio buttons that look like tabs. `choices` are `[value, label]`. */
export function choice(name, choices, chosen, onchange) {
  const option = ([value, label]) =>
    h(
      "label",
      null,
      h("input", {
        type: "radio",
        name,
        checked: value === chosen,
        onchange: () => onchange(value),
      }),
      label,
    );
  return h("div.choice", { role: "radiogroup", "aria-label": name }, choices.map(option));
}
