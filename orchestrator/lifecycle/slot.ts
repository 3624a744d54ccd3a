import { STORE } from "../../config/plan.js";
import { type Call, now } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson, type Json } from "../../protocol/json.js";
import type { Context, Dispose } from "../../protocol/plugin/context.js";
import type { Instance } from "../../protocol/plugin/instance.js";
import { invokeService } from "../../protocol/plugin/service.js";
import type { Operation } from "../../protocol/wire/message.js";
import type { Core } from "../core.js";
import { Queue } from "../dispatch/queue.js";
import type { Version } from "./version.js";

const DEFAULT_TIMEOUT = 60_000;
const MAX_IN_FLIGHT = { inline: 100_000, isolated: 1024 };

/** Totals since the start, in milliseconds where they are times. */
export type Stats = { calls: number; errors: number; waitTime: number; runTime: number };

/** A name, its queue, and the version that now answers to it. It outlives reloads, so a serial plugin stays serial. */
export class Slot {
  readonly queue = new Queue((call, payload) => this.start(call, payload));
  readonly stats: Stats = { calls: 0, errors: 0, waitTime: 0, runTime: 0 };
  version!: Version;
  timeout = DEFAULT_TIMEOUT;
  /** Starts that failed in a row, and when the next may be tried. */
  failures = 0;
  retryAt = 0;
  unserve: Dispose | undefined;

  constructor(
    private readonly core: Core,
    version: Version,
    /** Hosted by another process. */
    public isRemote: boolean,
  ) {
    this.install(version);
  }

  /** Makes `version` take the calls from now on, those that are waiting too. */
  install(version: Version): void {
    const { entry } = version;
    const most = entry.maxInFlight ?? MAX_IN_FLIGHT[entry.isolation === "inline" ? "inline" : "isolated"];
    this.version = version;
    // A remote plugin's own default is known only to its worker, which applies it.
    this.timeout = version.setting("timeout") ?? (this.isRemote ? Number.POSITIVE_INFINITY : DEFAULT_TIMEOUT);
    this.queue.limit = version.setting("concurrency") === "serial" ? 1 : most;
    this.queue.patience = this.timeout + 2 * entry.grace;
    this.queue.capacity = entry.maxQueue ?? this.core.limits.queue;
    this.queue.advance();
  }

  /** A coordinator's effects are those of its callees, and the store's writes are safe to repeat. */
  get mayHaveEffects(): boolean {
    const { version } = this;
    const { name, coordinates } = version.entry;
    if (coordinates || name === STORE) return false;
    return !(this.isRemote ? this.core.remote?.isIdempotent(name) : version.setting("idempotent"));
  }

  /** Frees the places of calls whose code never stopped, once their version is gone. */
  abandon(version: Version): void {
    while (version.running > 0) this.leave(version);
  }

  private start(call: Call, payload: Json): void {
    const { registry } = this.core;
    const staged = call.run.isStaging ? registry.staged.get(call.to) : undefined;
    const version = staged ?? this.version;
    if (version.state === "active" && !version.held && !version.isBehind) return void this.run(version, call, payload);
    const former = version.state !== "active" && registry.retirements.formerFor(call);
    if (former && (version.held || !version.entry.enabled)) return void this.run(former, call, payload);
    // A start has a time limit of its own.
    const restartClock = call.stopClock();
    const starting = staged
      ? registry.start(staged)
      : version.isBehind
        ? registry.renew(this)
        : registry.activate(this);
    starting.then(
      () => {
        restartClock?.();
        if (call.settled) this.leave();
        else this.start(call, payload);
      },
      (error) => {
        restartClock?.();
        call.reject(error);
        this.leave();
      },
    );
  }

  private run(version: Version, call: Call, payload: Json): void {
    const time = now();
    // The deadline's timer may be late, as when the loop was blocked, and an effect must not begin after it.
    if (time > call.deadline) {
      call.expire();
      return void this.leave();
    }
    call.runningAt = time;
    call.servedBy = version;
    version.running++;
    try {
      const ctx = version.context(call);
      const { operation } = call;
      const output =
        operation && operation.kind !== "tool"
          ? operate(version, operation, payload, ctx)
          : (version.instance as Instance).execute(payload, ctx);
      if (typeof (output as PromiseLike<unknown> | undefined)?.then !== "function")
        return void this.succeed(call, output);
      (output as PromiseLike<unknown>).then(
        (value) => this.succeed(call, value),
        (error) => this.fail(call, error),
      );
    } catch (error) {
      this.fail(call, error);
    }
  }

  private succeed(call: Call, output: unknown): void {
    let copy: Json;
    try {
      copy = call.settled || call.detached ? null : copyJson(output, "INVALID_OUTPUT", this.core.limits.payload);
    } catch (error) {
      const { code, message } = error as ConclaveError;
      return void this.fail(call, new ConclaveError(code, `invalid output from "${call.to}": ${message}`));
    }
    call.resolve(copy);
    this.finish(call);
  }

  private fail(call: Call, error: unknown): void {
    call.reject(error);
    this.finish(call);
  }

  /** The place in the queue is freed when the code has stopped, which may be well after the call timed out. */
  private finish(call: Call): void {
    const version = call.servedBy as Version;
    if (version.running > 0) this.leave(version);
  }

  private leave(version?: Version): void {
    if (version) version.running--;
    this.queue.leave();
    this.core.registry.retirements.check();
  }
}

/** Runs an event handler or a service's method. */
function operate(
  version: Version,
  operation: Exclude<Operation, { kind: "tool" }>,
  payload: Json,
  ctx: Context,
): unknown {
  const { name } = operation;
  if (operation.kind === "event") {
    const handled = version.subscriptions.get(name)?.[operation.subscription]?.handler(payload, ctx);
    return Promise.resolve(handled).then(() => null);
  }
  const service = version.services.get(name);
  if (!service) throw new ConclaveError("NOT_FOUND", `"${ctx.name}" does not provide a service "${name}"`);
  return invokeService(name, service, operation.method, Array.isArray(payload) ? payload : [], ctx);
}
