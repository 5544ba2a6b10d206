// A tool call: what it was asked, and what came of it. Its input is the model's, and may have any shape.

import { diff, patchLines, replacement } from "./diff.js";
import { h } from "./dom.js";
import { duration, plain, visible } from "./format.js";
import { icon } from "./icons.js";
import { badge } from "./widgets.js";

const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const SHORT_LINES = 12; // longer output starts folded

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const isText = (value) => typeof value === "string";
const listed = (value, name = asText) => (Array.isArray(value) ? value.map(name) : []);
const output = (text, tone = "") => text && h(`pre.output${tone}`, null, plain(text).trimEnd());

export const pictures = (images = []) =>
  images
    .filter((image) => PICTURE.test(image.media_type))
    .map((image) =>
      h("img.picture", {
        alt: "Attached image",
        src: `data:${image.media_type};base64,${image.data}`,
      }),
    );

/** `[icon, verb, object]` */
export function summary(name, input) {
  if (name === "run_commands") return ["terminal", "Run", listed(input.commands).join("; ")];
  if (name === "read_files")
    return ["file", "Read", listed(input.files, (file) => asText(file?.path ?? file)).join(", ")];
  if (name === "search_codebase") return ["search", "Search", listed(input.queries).join(", ")];
  if (name === "editor") return ["edit", "Edit", asText(input.path ?? "")];
  if (name === "apply_patch") return ["edit", "Patch", ""];
  if (name === "ask_question") return ["sessions", "Ask", asText(input.question ?? "")];
  const words = Object.values(input).filter(isText).join(" · ");
  return [/^(team_|spawn_agent)/.test(name) ? "team" : "tool", name, words];
}

/** The whole of an input, with nothing left out or hidden. */
export function request(name, input) {
  const { commands, input: patch, old_text, new_text } = input;
  let [main, shown] = [null, []];
  if (name === "run_commands" && Array.isArray(commands)) {
    [main, shown] = [
      listed(commands).map((line) => h("pre.command", null, visible(line))),
      ["commands"],
    ];
  } else if (name === "editor" && isText(new_text) && isText(old_text ?? "")) {
    [main, shown] = [replacement(old_text, new_text), ["old_text", "new_text"]];
  } else if (name === "apply_patch" && isText(patch)) {
    [main, shown] = [patchLines(patch), ["input"]];
  }
  const others = Object.entries(input).filter(([key]) => !shown.includes(key));
  const fields = others.map(([key, value]) => [
    h("dt", null, visible(key)),
    h("dd", null, visible(asText(value))),
  ]);
  return [others.length > 0 && h("dl.fields", null, fields), main];
}

/** A built-in tool's output is a list of answers; any other is made into one. */
function answers({ output: given, error }) {
  const entries = [given].flat();
  if (entries.length && entries.every((entry) => isText(entry?.result) && "query" in entry)) {
    const told = !error || entries.some((entry) => entry.error);
    return told ? entries : [...entries, { result: "", error }];
  }
  return [{ result: given == null ? "" : asText(given), error }];
}

export function toolCall({ name, input = {}, allowed, streamed, finished }) {
  const [symbol, verb, object] = summary(name, input);
  const results = finished ? answers(finished) : [{ result: streamed }];
  const failed = results.some((result) => result.error);
  const edited = results.some((result) => isText(result.diff));
  const lines = results.reduce((count, { result }) => count + (result ?? "").split("\n").length, 0);
  const open =
    edited ||
    failed ||
    name === "ask_question" ||
    (name === "run_commands" && (!finished || lines <= SHORT_LINES));
  const saidInFull =
    name === "run_commands" && Object.keys(input).length === 1 && /^.{1,40}$/.test(object);

  const body = () => [
    !edited && !saidInFull && request(name, input),
    results.map((result) => [
      edited && results.length > 1 && h("div.path", null, asText(result.query ?? "")),
      isText(result.diff) ? diff(result.diff) : output(result.result),
      result.error && output(asText(result.error), ".error"),
    ]),
    pictures(finished?.images),
  ];
  const state = !finished
    ? "running"
    : finished.denied
      ? "denied"
      : failed
        ? "failed"
        : allowed && "allowed";
  const took =
    finished?.duration_ms >= 100 && h("span.muted", null, duration(finished.duration_ms));
  const title = [
    icon(symbol),
    h("strong", null, verb),
    h("code", null, visible(object.slice(0, 300))),
  ];
  const card = h(
    "details.tool.card",
    { open },
    h("summary", null, title, state ? badge(state) : took, icon("next")),
  );
  const draw = () => card.children.length === 1 && card.append(h("div.body", null, body()));
  if (open) draw();
  else card.ontoggle = draw;
  return card;
}
