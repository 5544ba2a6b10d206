// Shows the view that the address names. A view's `signal` ends all it began when it is left.

import { inbox } from "./approvals.js";
import { cost } from "./cost.js";
import { fill, h } from "./dom.js";
import { schedule, scheduleList } from "./schedules.js";
import { session } from "./session.js";
import { sessionList } from "./sessions.js";
import { start } from "./start.js";

// A section's list stays as it is while the view beside it changes.
export const SECTIONS = {
  sessions: {
    list: sessionList,
    view: (view, ...path) => (path[0] ? session(view, ...path) : start(view)),
  },
  inbox: { view: inbox },
  schedules: { list: scheduleList, view: schedule },
  cost: { view: cost },
};

/** Returns a function that draws the current address, and gives its section's name. */
export function router(main, hub, signal) {
  const pane = h("div.pane", { tabIndex: -1 });
  let shown, section, list, listLife, viewLife;
  function renew(life) {
    life?.abort();
    const next = new AbortController();
    signal.addEventListener("abort", () => next.abort(), { signal: next.signal });
    return next;
  }
  return () => {
    if (shown === location.hash) return section;
    shown = location.hash;
    const [first, ...path] = shown.slice(2).split("/");
    const name = Object.hasOwn(SECTIONS, first) ? first : "sessions";
    if (name !== section) {
      [section, listLife] = [name, renew(listLife)];
      list = SECTIONS[name].list?.({ hub, signal: listLife.signal });
      fill(main, list?.element, pane);
    }
    viewLife = renew(viewLife);
    list?.select(path[0]);
    main.classList.toggle("listing", Boolean(list) && !path[0] && first !== "new");
    fill(pane, SECTIONS[name].view({ hub, signal: viewLife.signal }, ...path));
    if (!document.activeElement.closest(".list")?.checkVisibility()) pane.focus();
    return section;
  };
}
