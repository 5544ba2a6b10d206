// Requests that wait for a person: one as a card, and all of them as the inbox.

import { h, sync } from "./dom.js";
import { visible } from "./format.js";
import { icon } from "./icons.js";
import { keepCurrent, kinds } from "./live.js";
import { request, summary } from "./tools.js";
import { action, empty, sessionLink } from "./widgets.js";

export const changesApprovals = kinds("approval.", "run.ended", "session.erased");

function approvalCard(hub, approval) {
  const { approvalId, sessionId, toolName, question, options = [], title, asker } = approval;
  const input = JSON.parse(approval.inputJson);
  const asks = question !== undefined;
  const label = asks ? "Your answer" : "Reason, if you deny it";
  const words = h("input", { type: "text", placeholder: label, "aria-label": label });
  const respond = (approved, text) =>
    hub.call("approval.respond", { approvalId, sessionId, approved, ...text });
  const deny = action("button", asks ? "Decline" : "Deny", () =>
    respond(false, { reason: words.value }),
  );
  const accept = action("button.primary", asks ? "Answer" : "Allow", async () => {
    if (!asks) await respond(true);
    else if (words.value.trim()) await respond(true, { answer: words.value });
    else words.focus();
  });
  words.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) (asks ? accept : deny).click();
  };

  const [symbol] = summary(toolName, input);
  const heading = asks ? "Question" : ["Allow ", h("code", null, visible(toolName)), "?"];
  const source =
    title === undefined ? asker : h("a", { href: sessionLink(sessionId) }, title || sessionId);
  const pick = (answer) => action("button", visible(answer), () => respond(true, { answer }));
  return h(
    "section.approval.card",
    null,
    h("header", null, icon(symbol), h("h2", null, heading), h("span.source", null, source)),
    asks
      ? h(
          "div.question",
          null,
          h("p", null, visible(question)),
          h("div.buttons", null, options.map(pick)),
        )
      : h("div.body", null, request(toolName, input)),
    h("footer", null, words, deny, accept),
  );
}

/** A card is drawn once, so that what is typed in it stays. */
export function syncApprovals(parent, hub, approvals) {
  const id = (approval) => approval.approvalId;
  sync(parent, approvals, id, (approval) => approvalCard(hub, approval), id);
}

export function inbox(view) {
  const list = h("div.stack");
  const none = empty(
    "check",
    "Nothing is waiting",
    "Approvals and questions from every session arrive here.",
  );
  none.hidden = true;
  keepCurrent(view, changesApprovals, async () => {
    const { approvals } = await view.hub.call("approval.list");
    syncApprovals(list, view.hub, approvals);
    none.hidden = approvals.length > 0;
  });
  return h(
    "div.page",
    null,
    h("div.column", null, h("header.title", null, h("h1", null, "Inbox")), list, none),
  );
}
