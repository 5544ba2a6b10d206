// Shortcuts. None of them approves, stops or starts anything.

const PLACES = { s: "#/sessions", i: "#/inbox", h: "#/schedules", c: "#/cost" };

export const SHORTCUTS = [
  [["g", "s"], "Sessions"],
  [["g", "i"], "Inbox"],
  [["g", "h"], "Schedules"],
  [["g", "c"], "Cost"],
  [["n"], "New run"],
  [["/"], "Search"],
  [["j"], "Next in the list"],
  [["k"], "Previous in the list"],
  [["m"], "Write a message"],
  [["Ctrl", "Enter"], "Send it"],
  [["Esc"], "Leave a text box"],
  [["?"], "These settings"],
];

function step(by) {
  const rows = [...document.querySelectorAll("a.row")];
  const from =
    document.activeElement.closest("a.row") ?? document.querySelector("a.row[aria-current]");
  rows[from ? rows.indexOf(from) + by : 0]?.focus();
}

/** `go(hash)` shows a view at once. */
export function listenForKeys(go, openSettings, signal) {
  const focus = (selector) => document.querySelector(selector)?.focus();
  const actions = {
    n() {
      go("#/new");
      focus("textarea");
    },
    "/"() {
      if (!document.querySelector("[type=search]")?.checkVisibility()) go(PLACES.s);
      focus("[type=search]");
    },
    j: () => step(1),
    k: () => step(-1),
    m: () => focus("textarea"),
    "?": openSettings,
  };
  let previous;
  function onKey(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
    if (target.matches("textarea, [type=text], [type=search]")) {
      if (key === "Escape") target.blur();
      return;
    }
    const act = previous === "g" && PLACES[key] ? () => go(PLACES[key]) : actions[key];
    previous = key;
    if (!act) return;
    event.preventDefault();
    act();
  }
  addEventListener("keydown", onKey, { signal });
}
