// The form that starts a run. What is left as it is comes from clined.toml, as on the command line.

import { composer } from "./composer.js";
import { fill, h } from "./dom.js";
import { backLink, sessionLink } from "./widgets.js";

const field = (label, control) => h("label.field", null, h("span", null, label), control);

export function start({ hub }) {
  const folders = h("datalist", { id: "folders" });
  const folder = h("input", {
    type: "text",
    list: "folders",
    required: true,
    value: hub.cwd,
    spellcheck: false,
  });
  const model = h("input", { type: "text", placeholder: "Default", spellcheck: false });
  const [plan, ask] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox" })];
  const offerFolders = ({ sessions }) => {
    const known = new Set([hub.cwd, ...sessions.map((session) => session.cwd)]);
    fill(
      folders,
      [...known].map((value) => h("option", { value })),
    );
    folder.value ||= hub.cwd;
  };
  hub.call("session.list", { limit: 50, rootOnly: true }).then(offerFolders, () => {}); // they are only hints

  const controls = [
    h("div.settings", null, field("Folder", folder), field("Model", model), folders),
    h("label.check", null, plan, "Plan only"),
    h("label.check", null, ask, "Ask before tools"),
    h("button.primary", null, "Start run"),
  ];
  const form = composer("new", "Describe the task", controls, async (prompt, ids) => {
    const options = {
      cwd: folder.value.trim(),
      model: model.value.trim() || undefined,
      mode: plan.checked ? "plan" : undefined,
      auto_approve: ask.checked ? false : undefined,
    };
    await hub.call("run.enqueue", {
      ...ids,
      prompt,
      options,
      create: true,
      metadata: { source: "dashboard" },
    });
    location.hash = sessionLink(ids.sessionId);
  });
  const title = h(
    "header.title",
    null,
    backLink("#/sessions", "All sessions"),
    h("h1", null, "New run"),
  );
  const hint = h("p.muted", null, "It goes on in the background when you close this page.");
  return h("div.page.start", null, h("div.column", null, title, form, hint));
}
