// A client of the hub protocol that outlives its connection.
//
// It has one subscription at most, and resumes it from its cursor, so its listeners see no gap
// and no repeat. A command whose reply was lost is sent again: those that start work carry an id.
// It emits "up", "down", "signedout", "record" and "notice".

import { SignedOut, ticket } from "./auth.js";

const PATIENCE_MS = 30_000; // after which a command is given up, not sent to a hub that returns later

export function randomId(length = 16) {
  const bytes = crypto.getRandomValues(new Uint8Array(length));
  return Array.from(bytes, (byte) => (byte % 36).toString(36)).join("");
}

export class Unreachable extends Error {}

export class Hub extends EventTarget {
  cwd = "";
  #id = `dashboard_${randomId(8)}`;
  #socket = null;
  #open = new Map();
  #subscription;
  #failures = 0;
  #closed = false;

  /** `subscription` is `{ sessionId, sinceSequence }`; without the first it is to everything. */
  constructor(subscription) {
    super();
    this.#subscription = { kind: "stream.subscribe", format: "log", ...subscription };
    this.#connect();
  }

  on(name, listener, signal) {
    this.addEventListener(name, (event) => listener(event.detail), { signal });
  }

  call(command, payload = {}) {
    const requestId = randomId();
    const frame = this.#command(command, payload, requestId);
    return new Promise((resolve, reject) => {
      this.#open.set(requestId, { frame, resolve, reject, made: Date.now() });
      this.#socket?.send(frame);
    });
  }

  close() {
    this.#closed = true;
    this.#socket?.close();
  }

  #emit(name, detail) {
    if (!this.#closed) this.dispatchEvent(new CustomEvent(name, { detail }));
  }

  #command(command, payload, requestId) {
    const envelope = { version: "v1", command, requestId, clientId: this.#id, payload };
    return JSON.stringify({ kind: "command", envelope });
  }

  async #connect() {
    if (this.#closed) return;
    try {
      const granted = await ticket();
      this.cwd = granted.cwd;
      const address = `${location.origin.replace("http", "ws")}/hub`;
      const socket = new WebSocket(address, `cline-hub-auth.${granted.ticket}`);
      socket.onopen = () => (this.#closed ? socket.close() : this.#greet(socket));
      socket.onmessage = ({ data }) => this.#take(JSON.parse(data));
      socket.onclose = () => this.#lost();
    } catch (error) {
      if (error instanceof SignedOut) this.#emit("signedout", error.message);
      else this.#lost();
    }
  }

  #greet(socket) {
    [this.#socket, this.#failures] = [socket, 0];
    const registration = { clientType: "clined-dashboard", displayName: "Dashboard" };
    socket.send(this.#command("client.register", registration, randomId()));
    socket.send(JSON.stringify(this.#subscription));
    this.#giveUpOld();
    for (const { frame } of this.#open.values()) socket.send(frame);
    this.#emit("up");
  }

  #lost() {
    this.#socket = null;
    this.#giveUpOld();
    this.#emit("down");
    setTimeout(() => this.#connect(), Math.min(100 * 1.5 ** this.#failures++, 3000));
  }

  #giveUpOld() {
    for (const [requestId, { made, reject }] of this.#open) {
      if (Date.now() - made < PATIENCE_MS) continue;
      this.#open.delete(requestId);
      reject(new Unreachable("The hub cannot be reached."));
    }
  }

  #take({ kind, envelope }) {
    if (kind === "reply") {
      const waiting = this.#open.get(envelope.requestId);
      this.#open.delete(envelope.requestId);
      if (envelope.ok) waiting?.resolve(envelope.payload);
      else
        waiting?.reject(
          Object.assign(new Error(envelope.error.message), { code: envelope.error.code }),
        );
    } else if (envelope.event === "session.notice") {
      this.#emit("notice", envelope.payload.message);
    } else if (envelope.sequence && envelope.event.startsWith("log.")) {
      const { sequence, timestamp, sessionId, payload } = envelope;
      // A subscription from "now" is for hearing of changes, and has nothing to catch up on.
      if ("sinceSequence" in this.#subscription) this.#subscription.sinceSequence = sequence;
      this.#emit("record", { sequence, timestamp, sessionId, event: payload });
    }
  }
}
