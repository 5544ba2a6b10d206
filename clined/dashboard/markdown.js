// The Markdown that models write, as elements. HTML in it stays text, and an image is never fetched.

import { h } from "./dom.js";
import { table } from "./widgets.js";

// Every span is bounded, so a line of unclosed marks takes linear time.
const INLINE =
  /`([^`\n]{1,500})`|\*\*(\S[^\n]{0,500}?)\*\*|(?<![\w*])\*([^\s*][^*\n]{0,200})\*(?![\w*])|\[([^[\]\n]{1,200})\]\((https?:\/\/[^\s()]{1,2000})\)/g;
const FENCE = /^\s*(`{3,}|~{3,})[^`]{0,100}$/;
const HEADING = /^#{1,6} +(.*)/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +(.*)/;
const RULE = /^-{3,}\s*$/;
const TABLE_RULE = /^\|[-:| ]+$/;
const MAX_DEPTH = 8;

function inline(text) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, code, strong, emphasis, label, href] = match;
    parts.push(text.slice(end, match.index));
    if (code) parts.push(h("code", null, code));
    else if (strong) parts.push(h("strong", null, inline(strong)));
    else if (emphasis) parts.push(h("em", null, emphasis));
    else
      parts.push(
        h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label),
      );
    end = match.index + whole.length;
  }
  return [parts, text.slice(end)];
}

function list(lines, depth) {
  const [, indent, start] = lines[0].match(ITEM);
  const items = [];
  for (const line of lines) {
    const item = line.match(ITEM);
    if (item && item[1].length <= indent.length) items.push([item[3]]);
    else items.at(-1).push(line);
  }
  const drawn = items.map((item) => h("li", null, blocks(item, depth + 1)));
  return start ? h("ol", { start }, drawn) : h("ul", null, drawn);
}

function blocks(lines, depth) {
  const found = [];
  let at = 0;
  function take(test) {
    const from = at++;
    while (at < lines.length && test(lines[at])) at++;
    return lines.slice(from, at);
  }
  const cells = (row) =>
    row
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|")
      .map((cell) => inline(cell.trim()));
  const isProse = (line) =>
    line.trim() && ![FENCE, HEADING, ITEM, RULE, /^[>|]/].some((form) => form.test(line));
  while (at < lines.length) {
    const line = lines[at];
    const fence = line.match(FENCE)?.[1];
    if (fence) {
      const code = take((next) => !next.trimStart().startsWith(fence)).slice(1);
      found.push(h("pre", null, code.join("\n")));
      at++;
    } else if (!line.trim()) at++;
    else if (HEADING.test(line)) found.push(h("h3", null, inline(lines[at++].match(HEADING)[1])));
    else if (RULE.test(line)) {
      found.push(h("hr"));
      at++;
    } else if (ITEM.test(line) && depth < MAX_DEPTH)
      found.push(
        list(
          take((next) => ITEM.test(next) || next[0] === " "),
          depth,
        ),
      );
    else if (line[0] === ">") {
      const quoted = take((next) => next[0] === ">").map((next) => next.slice(1).trim());
      found.push(h("blockquote", null, h("p", null, inline(quoted.join("\n")))));
    } else if (line[0] === "|" && TABLE_RULE.test(lines[at + 1] ?? "")) {
      const [header, , ...rows] = take((next) => next[0] === "|").map(cells);
      found.push(table(header, rows));
    } else found.push(h("p", null, inline(take(isProse).join("\n"))));
  }
  return found;
}

export const markdown = (text) => h("div.prose", null, blocks(text.split(/\r?\n/), 0));
