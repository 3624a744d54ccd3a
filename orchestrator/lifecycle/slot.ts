import type { Call } from "../../protocol/call/call.js";
import type { ErrorCode } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { Queue } from "../dispatch/queue.js";
import type { Version } from "./version.js";

const DEFAULT_TIMEOUT = 60_000;
const MAX_IN_FLIGHT = { inline: 100_000, isolated: 1024 };

/** Totals since the start, in milliseconds where they are times. */
export type Stats = { calls: number; errors: number; waitTime: number; runTime: number };

/** Runs a call that has reached the front of a slot's queue. */
export type Execute = (slot: Slot, call: Call, payload: Json) => void;

/** A name, its queue, and the version that now answers to it. It outlives reloads, so a serial plugin stays serial. */
export class Slot {
  readonly queue: Queue;
  readonly stats: Stats = { calls: 0, errors: 0, waitTime: 0, runTime: 0 };
  timeout = DEFAULT_TIMEOUT;
  lastError: { code: ErrorCode; message: string; at: number } | undefined;
  /** The calls that have failed since the last that succeeded. */
  failuresInARow = 0;
  isIdempotent = false;
  /** The starts that have failed in a row, and when the next may be tried. */
  backoff: { failures: number; retryAt: number } | undefined;

  constructor(
    public version: Version,
    /** Another process hosts the plugin. */
    public isRemote: boolean,
    execute: Execute,
  ) {
    this.queue = new Queue((call, payload) => execute(this, call, payload));
  }

  /** Makes `version` take the calls from now on, those that are waiting too. */
  install(version: Version, maxQueue: number): void {
    const { entry } = version;
    const most = entry.maxInFlight ?? MAX_IN_FLIGHT[entry.isolation === "inline" ? "inline" : "isolated"];
    this.version = version;
    // A remote plugin's own default is known only to its worker, which applies it.
    this.timeout = version.setting("timeout") ?? (this.isRemote ? Number.POSITIVE_INFINITY : DEFAULT_TIMEOUT);
    this.isIdempotent = version.setting("idempotent") === true;
    this.queue.limit = version.setting("concurrency") === "serial" ? 1 : most;
    this.queue.stuckAfter = this.timeout + 2 * entry.grace;
    this.queue.capacity = entry.maxQueue ?? maxQueue;
    this.queue.advance();
  }

  /** Frees a call's place in the queue. `version` is the one whose code has stopped, if the call got that far. */
  leave(version?: Version): void {
    if (version) version.running--;
    this.queue.leave();
  }
}
