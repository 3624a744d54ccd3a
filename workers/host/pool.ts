import { setTimeout as delay } from "node:timers/promises";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, Log } from "../../protocol/plugin/context.js";
import type { HostContext, Instance, Traits } from "../../protocol/plugin/instance.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import { formatProblem, type Problem } from "../../protocol/settings/problems.js";
import type { Probe } from "../frames.js";
import { CrashRetries } from "./crash-retries.js";
import { Crash } from "./failure.js";
import { type Handlers, Registrations } from "./registrations.js";
import { Restarts } from "./restarts.js";
import { settingsOf } from "./settings.js";
import type { Worker } from "./worker.js";

/** A worker that has loaded the plugin, and what it learnt. */
export type LoadedWorker = { worker: Worker; probe: Probe };

/** A place in the pool. It has a worker from the moment that one has loaded the plugin. */
type Seat = { worker?: Worker; ready: Promise<void>; waiting: number };

/** How long the worker that checked the plugin waits for a first call. */
const LINGER = 2000;
/** A worker that has lasted this long was not part of a crash loop. */
const STABLE_AFTER = 10_000;

/** The workers of one plugin, which the orchestrator sees as the plugin itself. */
export class Pool implements Instance {
  readonly traits: Traits;
  private readonly seats = new Set<Seat>();
  private readonly restarts: Restarts;
  private readonly size: number;
  private readonly isSerial: boolean;
  private readonly isWarm: boolean;
  private readonly lingering?: NodeJS.Timeout;
  private readonly retries?: CrashRetries;
  private own!: Context;
  private registrations!: Registrations;
  private revival?: NodeJS.Timeout;
  private isDisposed = false;

  constructor(
    private readonly placement: Placement,
    private readonly log: Log,
    private readonly probe: Probe,
    readonly problems: Problem[],
    private readonly open: () => Promise<LoadedWorker>,
    private spare?: LoadedWorker,
  ) {
    this.traits = probe.traits;
    const { concurrency, warm, idempotent } = settingsOf(placement, probe.traits.defaults);
    this.isSerial = concurrency === "serial";
    this.size = this.isSerial ? 1 : placement.workers;
    this.isWarm = warm;
    if (idempotent) this.retries = new CrashRetries();
    this.restarts = new Restarts(placement.name);
    if (spare) this.lingering = setTimeout(() => this.takeSpare()?.worker.kill(), LINGER).unref();
  }

  get restsUntil(): number {
    const { wait } = this.restarts;
    return wait && Date.now() + wait;
  }

  describe(): ReturnType<Instance["describe"]> {
    return this.probe.description;
  }

  async setup(ctx: Context): Promise<void> {
    this.own = ctx;
    this.registrations = new Registrations(ctx, (handlers, payload, call) => this.invoke(handlers, payload, call));
    await Promise.all(Array.from({ length: this.isWarm ? this.size : 1 }, () => this.startFirst()));
  }

  execute(input: Json, ctx: Context): Promise<Json> {
    return this.invoke(undefined, input, ctx);
  }

  isStale(): boolean {
    return this.isSerial && [...this.seats].some(({ worker }) => worker?.isOutdated());
  }

  async dispose(): Promise<void> {
    this.isDisposed = true;
    this.retries?.stop();
    clearTimeout(this.revival);
    const workers = [this.takeSpare(), ...this.seats].map((seat) => seat?.worker?.stop());
    await Promise.allSettled([...workers, ...[...this.seats].map(({ ready }) => ready)]);
    await Promise.all(workers);
  }

  /** Without `handlers`, the call is for `execute`. */
  private invoke(handlers: Handlers | undefined, payload: Json, ctx: Context): Promise<Json> {
    const first = this.attempt(handlers, payload, ctx);
    const { retries } = this;
    if (!retries) return first;
    const again = () => {
      (ctx as HostContext).startOver();
      return this.attempt(handlers, payload, ctx);
    };
    return first.catch((error) => retries.after(error, again));
  }

  private attempt(handlers: Handlers | undefined, payload: Json, ctx: Context): Promise<Json> {
    this.replaceOutdated();
    const worker = this.choose(handlers)?.worker;
    const isFit = worker?.state === "ready" && (this.isSerial || !worker.heartbeat.pendingCheck);
    return isFit ? this.send(worker, handlers, payload, ctx) : this.wait(handlers, payload, ctx);
  }

  /** A new worker sees a granted path that was replaced. A serial one has state to keep, so it waits for a reload. */
  private replaceOutdated(): void {
    for (const { worker } of this.seats)
      if (worker?.state === "ready" && worker.isOutdated() && !this.isSerial) worker.retire();
  }

  private send(worker: Worker, handlers: Handlers | undefined, payload: Json, ctx: Context): Promise<Json> {
    const handler = handlers ? handlers.get(worker) : 0;
    if (handler === undefined)
      return Promise.reject(new ConclaveError("UNAVAILABLE", "the worker that served this has gone"));
    return worker.call(handler, payload, ctx, () => this.attempt(handlers, payload, ctx));
  }

  /** Holds a call until a worker is ready. Until then none of it has run, so it outlives a worker that is killed. */
  private async wait(handlers: Handlers | undefined, payload: Json, ctx: Context): Promise<Json> {
    const aborted = new Promise<never>((_, reject) => ctx !== this.own && ctx.onAbort(reject));
    aborted.catch(ignore);
    for (;;) {
      if (this.isDisposed) throw new ConclaveError("UNAVAILABLE", `"${this.placement.name}" was disposed`);
      const seat = this.choose(handlers);
      if (!seat) {
        const refusal = this.restarts.refusal();
        if (refusal) throw refusal;
        await Promise.race([aborted, delay(this.restarts.wait)]);
        continue;
      }
      seat.waiting++;
      try {
        await Promise.race([aborted, seat.ready.then(() => seat.worker?.heartbeat.pendingCheck)]);
      } catch (error) {
        if (!wasKilled(error)) throw error;
      } finally {
        seat.waiting--;
      }
      const { worker } = seat;
      if (worker?.state === "ready" && this.takesCalls(worker)) return this.send(worker, handlers, payload, ctx);
    }
  }

  /** The least busy seat, or a new one if all are busy and there is room. None while restarts are held back. */
  private choose(handlers: Handlers | undefined): Seat | undefined {
    let best: Seat | undefined;
    let least = Infinity;
    let taken = 0;
    for (const seat of this.seats) {
      const { worker } = seat;
      if (worker && !this.takesCalls(worker)) continue;
      taken++;
      // A seat that cannot serve the handler is the last resort.
      const penalty = handlers && !(worker && handlers.has(worker)) ? Number.MAX_SAFE_INTEGER : 0;
      const load = seat.waiting + (worker?.load ?? 0) + penalty;
      if (load < least) [best, least] = [seat, load];
    }
    const wantsMore = handlers ? !best : least > 0;
    return wantsMore && taken < this.size && !this.restarts.wait && !this.isDisposed ? this.addSeat() : best;
  }

  /** A second worker cannot stand in for a serial one, which has the state. */
  private takesCalls({ state, heartbeat }: Worker): boolean {
    return (state === "starting" || state === "ready") && (this.isSerial || !heartbeat.isBlocked);
  }

  private async startFirst(): Promise<void> {
    for (;;) {
      try {
        return await this.addSeat().ready;
      } catch (error) {
        if (!wasKilled(error) || this.isDisposed || this.restarts.refusal()) throw error;
      }
    }
  }

  private addSeat(): Seat {
    const seat = { waiting: 0 } as Seat;
    this.seats.add(seat);
    seat.ready = this.fill(seat).catch(async (error) => {
      // Setup may have got as far as deferring a cleanup.
      await seat.worker?.stop().catch(ignore);
      this.vacate(seat, error);
      throw error;
    });
    seat.ready.catch(ignore);
    return seat;
  }

  private async fill(seat: Seat): Promise<void> {
    const { worker, probe } = this.takeSpare() ?? (await this.open());
    seat.worker = worker;
    if (this.isDisposed) throw new ConclaveError("UNAVAILABLE", `"${this.placement.name}" was disposed`);
    if (probe.problems.length) throw new ConclaveError("INVALID_CONFIG", probe.problems.map(formatProblem).join("; "));
    const { idleTimeout } = this.placement;
    await worker.setUp(this.own, this.registrations);
    this.registrations.prune();

    const readyAt = Date.now();
    let served = 0;
    const stopIfIdle = () => {
      const isIdle = worker.served === served && !worker.load && !seat.waiting && !this.registrations.hasAnyOf(worker);
      served = worker.served;
      if (isIdle) worker.stop().catch((err) => this.log.error({ err }, "dispose failed"));
    };
    // A quiet stretch is seen within twice its length, and a call costs no timer.
    const idleCheck = this.isWarm || this.isSerial ? undefined : setInterval(stopIfIdle, idleTimeout).unref();
    worker.onEnd = (crash) => {
      clearInterval(idleCheck);
      if (worker.served || Date.now() > readyAt + STABLE_AFTER) this.restarts.recovered();
      if (crash) this.log.warn(crash.message);
      this.vacate(seat, crash);
    };
  }

  private vacate(seat: Seat, failure: Error | undefined): void {
    this.seats.delete(seat);
    if (seat.worker) this.registrations.forget(seat.worker);
    if (failure) this.restarts.failed(failure);
    if (this.isDisposed || this.seats.size || !(this.registrations.any || this.isWarm)) return;
    const revive = () => {
      if (!this.seats.size) this.addSeat().ready.catch(({ message }) => this.log.warn(`restart failed: ${message}`));
    };
    clearTimeout(this.revival);
    this.revival = setTimeout(revive, this.restarts.wait).unref();
  }

  private takeSpare(): LoadedWorker | undefined {
    const { spare } = this;
    this.spare = undefined;
    clearTimeout(this.lingering);
    if (spare?.worker.isOutdated()) spare.worker.kill();
    return spare?.worker.state === "starting" ? spare : undefined;
  }
}

function wasKilled(error: unknown): boolean {
  return error instanceof Crash && error.ending.outside === true;
}

function ignore(): void {}
