// Keeps a view current: it is read again when the log says that it may have changed.

import { Unreachable } from "./hub.js";
import { toast } from "./widgets.js";

const PAUSE_MS = 400;
const CLOCK_MS = 30_000; // for words like "5 min ago"

export const isDelta = ({ event }) => event.type.endsWith(".streamed");

/**
 * Calls `refresh` now, after each record that `matters`, and on reconnecting, until `signal`.
 * Calls never overlap, and a burst of records costs two. Returns a way to ask for one.
 */
export function keepCurrent({ hub, signal }, matters, refresh) {
  let busy = false;
  let stale = false;
  async function again() {
    stale = true;
    if (busy) return;
    busy = true;
    while (stale && !signal.aborted) {
      stale = false;
      await refresh().catch(
        (error) => signal.aborted || error instanceof Unreachable || toast(error.message),
      );
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    busy = false;
  }
  hub.on("record", (record) => !isDelta(record) && matters(record) && again(), signal);
  hub.on("up", again, signal);
  const timer = setInterval(again, CLOCK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  again();
  return again;
}

/** Matches the records whose kind starts with one of `prefixes`. */
export const kinds =
  (...prefixes) =>
  ({ event }) =>
    prefixes.some((prefix) => event.type.startsWith(prefix));
