// The box that a prompt is typed in. A draft survives a change of view, and a failure to send.

import { h } from "./dom.js";
import { randomId } from "./hub.js";

const drafts = new Map();

/**
 * `send(text, ids, button)` gets the same `ids` for the same draft, so that a prompt whose reply
 * was lost runs once. `controls` go below the text; Ctrl+Enter presses the primary one.
 */
export function composer(name, label, controls, send) {
  const box = h("textarea", {
    rows: 2,
    placeholder: label,
    "aria-label": label,
    value: drafts.get(name)?.text ?? "",
  });
  const problem = h("p.problem", { role: "alert" });
  const form = h("form.composer.card", null, box, problem, h("div.controls", null, controls));
  box.oninput = () => {
    const ids = { runId: `run_${randomId()}`, sessionId: `${Date.now()}_${randomId(5)}` };
    drafts.set(name, { text: box.value, ids });
  };
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
      form.querySelector(".primary").click();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const draft = drafts.get(name);
    if (form.ariaBusy || !draft?.text.trim()) return box.focus();
    [form.ariaBusy, box.readOnly, problem.textContent] = ["true", true, ""];
    try {
      await send(draft.text, draft.ids, event.submitter);
      drafts.delete(name);
      box.value = "";
    } catch (error) {
      problem.textContent = error.message;
    }
    [form.ariaBusy, box.readOnly] = [null, false];
  };
  return form;
}
