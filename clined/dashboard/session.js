// One session: where it stands, its transcript or its team, and the box that steers it.

import { syncApprovals } from "./approvals.js";
import { composer } from "./composer.js";
import { fill, h, show, sync } from "./dom.js";
import { costOf, folderName, tokens } from "./format.js";
import { keepCurrent } from "./live.js";
import { board } from "./team.js";
import { transcript } from "./transcript.js";
import { action, backLink, empty, facts, sessionBadge, sessionLink } from "./widgets.js";

function heading(hub, { session, runId, hasTeam }, onTeam) {
  const { sessionId, metadata, aggregateUsage: used } = session;
  const tab = (label, rest, current) =>
    h("a", { href: sessionLink(sessionId, rest), "aria-current": current ? "page" : null }, label);
  const about = facts(
    sessionBadge(session.status),
    metadata.parentSessionId &&
      h("a", { href: sessionLink(metadata.parentSessionId) }, "Parent session"),
    h("span", { title: session.cwd }, folderName(session.cwd)),
    folderName(metadata.model),
    metadata.mode === "plan" && "Plan only",
    used.inputTokens > 0 && `${tokens(used.inputTokens + used.outputTokens)} tokens`,
    costOf(used),
  );
  return h(
    "header.heading",
    null,
    backLink("#/sessions", "All sessions"),
    h("div.about", null, h("h1", { title: sessionId }, String(metadata.title || sessionId)), about),
    hasTeam &&
      h(
        "nav.choice",
        { "aria-label": "Session" },
        tab("Transcript", "", !onTeam),
        tab("Team", "/team", onTeam),
      ),
    runId && action("button.danger", "Stop", () => hub.call("run.abort", { sessionId, runId })),
  );
}

function conversation(view, sessionId, at) {
  const { hub } = view;
  const [approvals, queue] = [h("div.stack"), h("div.queue")];
  const { element, toEnd } = transcript(view, sessionId, at, approvals);
  const [enqueue, send] = [
    h("button", { hidden: true }, "Queue"),
    h("button.primary", null, "Send"),
  ];
  const hint = h("span.muted.hint");
  let running = false;
  const form = composer(
    sessionId,
    "Message the agent",
    [hint, enqueue, send],
    async (prompt, { runId }, button) => {
      const delivery = !running ? undefined : button === enqueue ? "queue" : "steer";
      await hub.call("run.enqueue", { sessionId, runId, prompt, delivery });
      toEnd();
    },
  );
  const waiting = ({ id, prompt, delivery }) =>
    h(
      "div",
      null,
      h("strong", null, delivery === "steer" ? "Steering" : "Queued"),
      h("span", null, prompt.slice(0, 300)),
      action("button.quiet", "Remove", () =>
        hub.call("session.remove_pending_prompt", { sessionId, promptId: id }),
      ),
    );
  function update(outline) {
    running = Boolean(outline.runId);
    [enqueue.hidden, send.textContent] = [!running, running ? "Steer" : "Send"];
    hint.textContent = running
      ? "Steer joins this run; Queue waits for its end."
      : "Ctrl+Enter sends.";
    syncApprovals(approvals, hub, outline.approvals);
    sync(queue, outline.queue, (prompt) => prompt.id, waiting);
  }
  return { element: [element, h("div.column.dock", null, queue, form)], update };
}

/** Tells other clients that it is here, once a run is open and the hub has it in memory. */
function presence({ hub, signal }, sessionId) {
  let attached = false;
  hub.on("down", () => (attached = false), signal);
  signal.addEventListener(
    "abort",
    () => attached && hub.call("session.detach", { sessionId }).catch(() => {}),
  );
  return async ({ runId }) => {
    if (attached || !runId || signal.aborted) return;
    attached = true;
    await hub.call("session.attach", { sessionId });
  };
}

export function session(view, sessionId, tab, at) {
  const onTeam = tab === "team";
  const top = h("div");
  const attend = presence(view, sessionId);
  const body = onTeam
    ? { element: board(view, sessionId) }
    : conversation(view, sessionId, Number(at) || undefined);
  const page = h("div.session", null, top, body.element);
  keepCurrent(
    view,
    (record) => record.sessionId === sessionId,
    async () => {
      try {
        const outline = await view.hub.call("session.outline", { sessionId });
        show(top, outline, () => heading(view.hub, outline, onTeam));
        body.update?.(outline);
        await attend(outline);
      } catch (error) {
        if (error.code !== "session_not_found") throw error;
        fill(page, empty("sessions", "There is no such session", "It may have been deleted."));
      }
    },
  );
  return page;
}
