// Numbers, times and foreign text, put into words.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const calendar = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
});

export const tokens = (count) => compact.format(count ?? 0);
export const clock = (time) => calendar.format(time);
export const plural = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const folderName = (path) => path.split("/").findLast(Boolean) ?? path;
export const sentence = (word) => word[0].toUpperCase() + word.slice(1).replaceAll("_", " ");

export function dollars(cost = 0, unpriced = false) {
  if (unpriced && !cost) return "cost unknown";
  const places = cost > 0 && cost < 0.01 ? 4 : 2;
  const digits = { minimumFractionDigits: places, maximumFractionDigits: places };
  return `${unpriced ? "over " : ""}$${cost.toLocaleString("en", digits)}`;
}

export const costOf = (usage) => dollars(usage.totalCost, usage.costUnknown);

export function duration(ms) {
  const seconds = ms / 1000;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export function relative(time) {
  const ahead = time - Date.now();
  if (Math.abs(ahead) < 60_000) return "now";
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;
const UNSEEN = /(?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** A command's output without its colours. */
export const plain = (text) => text.replace(ESCAPES, "");

/** Spells out what would be invisible or would reorder a line, for text that a person must judge. */
export const visible = (text) =>
  text.replace(UNSEEN, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
