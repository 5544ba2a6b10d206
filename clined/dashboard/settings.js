// The dialog with the theme, the shortcuts and signing out.

import { signOut } from "./auth.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { SHORTCUTS } from "./keys.js";
import { action, choice } from "./widgets.js";

const THEME = "clined.theme";
const chosenTheme = () => localStorage.getItem(THEME) ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = chosenTheme();
}

export function settings() {
  const themes = ["system", "light", "dark"].map((name) => [name, sentence(name)]);
  const theme = choice("Theme", themes, chosenTheme(), (name) => {
    localStorage.setItem(THEME, name);
    applyTheme();
  });
  const shortcut = ([keys, what]) =>
    h(
      "div",
      null,
      what,
      h(
        "span",
        null,
        keys.map((key) => h("kbd", null, key)),
      ),
    );
  const dialog = h(
    "dialog.card",
    { "aria-label": "Settings" },
    h("header.title", null, h("h1", null, "Settings"), theme),
    h("div.shortcuts", null, SHORTCUTS.map(shortcut)),
    h(
      "footer",
      null,
      action("button.danger", "Sign out", signOut),
      action("button", "Close", () => dialog.close()),
    ),
  );
  return dialog;
}
