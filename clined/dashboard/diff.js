// Unified diffs and patches, with line numbers where the text gives them.

import { h } from "./dom.js";
import { visible } from "./format.js";

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;

function row(kind, number, text) {
  return h(
    `div.line.${kind}`,
    null,
    h("span.number", null, number && String(number)),
    h("span", null, visible(text)),
  );
}

/** Without the two lines that name the file. */
export const diff = (text) => patchLines(text.replace(/^--- .*\n\+\+\+ .*\n/, ""));

export function patchLines(text) {
  const lines = text.replace(/\n$/, "").split(/\r?\n/);
  let [old, now] = [0, 0];
  const rows = lines.map((line) => {
    const hunk = line.match(HUNK);
    if (hunk) [old, now] = [Number(hunk[1]), Number(hunk[2])];
    if (hunk || !/^([-+ ]|$)/.test(line)) return row("hunk", 0, line);
    if (line[0] === "+") return row("added", now && now++, line);
    if (line[0] === "-") return row("removed", old && old++, line);
    if (old) old++;
    return row("same", now && now++, line);
  });
  return h("div.diff", null, rows);
}

/** What an edit that is not yet made would do. */
export function replacement(before, after) {
  const marked = (text, mark) =>
    text
      ? text
          .replace(/\n$/, "")
          .split("\n")
          .map((line) => mark + line)
      : [];
  const rows = (kind, text, mark) => marked(text, mark).map((line) => row(kind, 0, line));
  return h("div.diff", null, rows("removed", before, "-"), rows("added", after, "+"));
}
