// The part of a session's log that the page holds. It is bounded, however long the session is.
// While it reaches the log's end it follows it, on a connection of its own.

import { Hub } from "./hub.js";
import { isDelta } from "./live.js";
import { toast } from "./widgets.js";

const PAGE = 200;
const KEPT = 1000;

export class Stretch {
  records = [];
  hasEarlier = false;
  hasLater = false;
  #follower = null;
  #view;
  #sessionId;
  #changed;

  constructor(view, sessionId, changed) {
    [this.#view, this.#sessionId, this.#changed] = [view, sessionId, changed];
    view.signal.addEventListener("abort", () => this.#follower?.close());
  }

  /** Moves to the end, or to the events around `sequence`. */
  async open(sequence) {
    const page = await this.#read({ before: sequence });
    this.#stop();
    [this.records, this.hasEarlier] = [page.events, page.more];
    if (sequence) await this.later();
    else this.#follow();
  }

  async earlier() {
    const first = this.records[0];
    const page = await this.#read({ before: first.sequence });
    if (first !== this.records[0]) return;
    [this.records, this.hasEarlier] = [[...page.events, ...this.records], page.more];
    if (this.records.length > KEPT) {
      this.#stop();
      this.records = this.records.filter((record) => !isDelta(record)).slice(0, KEPT);
    }
  }

  async later() {
    const page = await this.#read({ after: this.records.at(-1)?.sequence ?? 0 });
    this.records = [...this.records, ...page.events];
    this.dropOldest();
    if (!page.more) this.#follow();
  }

  dropOldest() {
    if (this.records.length <= KEPT) return;
    [this.records, this.hasEarlier] = [this.records.slice(-KEPT), true];
  }

  #read(position) {
    return this.#view.hub.call("session.events", {
      sessionId: this.#sessionId,
      limit: PAGE,
      ...position,
    });
  }

  #stop() {
    this.#follower?.close();
    this.hasLater = true;
  }

  #follow() {
    if (this.#view.signal.aborted) return;
    // Pages have no deltas, so a turn that is still open is taken from the subscription instead.
    const turn = this.records.findLastIndex(({ event }) =>
      /^(turn\.(started|ended)|run\.ended)$/.test(event.type),
    );
    if (this.records[turn]?.event.type === "turn.started") this.records.length = turn + 1;
    this.hasLater = false;
    this.#follower = new Hub({
      sessionId: this.#sessionId,
      sinceSequence: this.records.at(-1)?.sequence ?? 0,
    });
    this.#follower.on("record", (record) => this.#take(record));
    this.#follower.on("notice", toast);
  }

  #take(record) {
    const [last, { event }] = [this.records.at(-1)?.event, record];
    if (isDelta(record) && last?.type === event.type && last.call_id === event.call_id) {
      const field = "text" in event ? "text" : "update";
      if (typeof last[field] === "string") event[field] = last[field] + event[field];
      this.records.pop();
    }
    if (event.type === "turn.ended") this.records = this.records.filter((kept) => !isDelta(kept));
    this.records.push(record);
    // Nobody is reading at the end, or the oldest would have been dropped.
    if (this.records.length > 2 * KEPT) this.#stop();
    this.#changed();
  }
}
