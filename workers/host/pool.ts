import { setTimeout as delay } from "node:timers/promises";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, Log } from "../../protocol/plugin/context.js";
import type { Instance, Traits } from "../../protocol/plugin/instance.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import { formatProblem, type Problem } from "../../protocol/settings/problems.js";
import type { Probe } from "../frames.js";
import { Backoff } from "./backoff.js";
import { Crash } from "./failure.js";
import { type Handlers, Holdings } from "./holdings.js";
import type { Worker } from "./worker.js";

/** A worker that has loaded the plugin, and what it learnt. */
export type Opened = { worker: Worker; probe: Probe };

/** A place in the pool. It has a worker from the moment that one has loaded the plugin. */
type Seat = { worker?: Worker; ready: Promise<void>; waiting: number };

/** How long the worker that checked the plugin waits for a first call. */
const LINGER = 2000;
/** A worker that has lasted this long was not part of a crash loop. */
const STABLE_AFTER = 10_000;
/** An idempotent call is given up after three crashes, or nine kills that came from outside. */
const MAX_STRIKES = 9;

/** The workers of one plugin, which the orchestrator sees as the plugin itself. */
export class Pool implements Instance {
  readonly traits: Traits;
  private readonly seats = new Set<Seat>();
  private readonly backoff: Backoff;
  private readonly size: number;
  private readonly isSerial: boolean;
  private readonly isWarm: boolean;
  private readonly lingering?: NodeJS.Timeout;
  private own!: Context;
  private holdings!: Holdings;
  private revival?: NodeJS.Timeout;
  private suspects: Promise<unknown> = Promise.resolve();
  private isDisposed = false;

  constructor(
    private readonly placement: Placement,
    private readonly log: Log,
    private readonly probe: Probe,
    readonly problems: Problem[],
    private readonly open: () => Promise<Opened>,
    private spare?: Opened,
  ) {
    this.traits = probe.traits;
    const { concurrency = probe.traits.defaults.concurrency, warm = probe.traits.defaults.warm } = placement;
    this.isSerial = concurrency === "serial";
    this.size = this.isSerial ? 1 : placement.workers;
    this.isWarm = warm === true;
    this.backoff = new Backoff(placement.name);
    if (spare) this.lingering = setTimeout(() => this.takeSpare()?.worker.kill(), LINGER).unref();
  }

  describe(): ReturnType<Instance["describe"]> {
    return this.probe.description;
  }

  async setup(ctx: Context): Promise<void> {
    this.own = ctx;
    this.holdings = new Holdings(ctx, (handlers, payload, call) => this.invoke(handlers, payload, call));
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
    clearTimeout(this.revival);
    const workers = [this.takeSpare(), ...this.seats].map((seat) => seat?.worker?.stop());
    await Promise.allSettled([...workers, ...[...this.seats].map(({ ready }) => ready)]);
    await Promise.all(workers);
  }

  /** Without `handlers`, the call is for `execute`. */
  private invoke(handlers: Handlers | undefined, payload: Json, ctx: Context): Promise<Json> {
    const first = this.attempt(handlers, payload, ctx);
    return this.placement.idempotent ? first.catch((error) => this.repeat(error, handlers, payload, ctx)) : first;
  }

  private async repeat(error: unknown, handlers: Handlers | undefined, payload: Json, ctx: Context): Promise<Json> {
    const again = () => this.attempt(handlers, payload, ctx);
    for (let strikes = 0, last = error; ; ) {
      if (!(last instanceof Crash && last.retryable) || this.isDisposed) throw last;
      const { outside } = last.ending;
      strikes += outside ? 1 : MAX_STRIKES / 3;
      if (strikes >= MAX_STRIKES) throw last;
      try {
        if (outside || strikes <= MAX_STRIKES / 3) return await again();
        // One of the calls that have crashed twice is probably the cause, so they take their last try one at a time.
        const alone = this.suspects.then(again);
        this.suspects = alone.then(ignore, ignore);
        return await alone;
      } catch (next) {
        last = next;
      }
    }
  }

  private attempt(handlers: Handlers | undefined, payload: Json, ctx: Context): Promise<Json> {
    this.replaceOutdated();
    const worker = this.choose(handlers)?.worker;
    const isFit = worker?.state === "ready" && (this.isSerial || !worker.pulse.doubt);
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
        const refusal = this.backoff.refusal();
        if (refusal) throw refusal;
        await Promise.race([aborted, delay(this.backoff.wait)]);
        continue;
      }
      seat.waiting++;
      try {
        await Promise.race([aborted, seat.ready.then(() => seat.worker?.pulse.doubt)]);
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
    return wantsMore && taken < this.size && !this.backoff.wait && !this.isDisposed ? this.addSeat() : best;
  }

  /** A second worker cannot stand in for a serial one, which has the state. */
  private takesCalls({ state, pulse }: Worker): boolean {
    return (state === "starting" || state === "ready") && (this.isSerial || !pulse.isBlocked);
  }

  private async startFirst(): Promise<void> {
    for (;;) {
      try {
        return await this.addSeat().ready;
      } catch (error) {
        if (!wasKilled(error) || this.isDisposed || this.backoff.refusal()) throw error;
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
    const { startTimeout, idleTimeout } = this.placement;
    await worker.setUp(this.own, this.holdings, Math.max(startTimeout, this.traits.defaults?.startTimeout ?? 0));
    this.holdings.prune();

    const readyAt = Date.now();
    let served = 0;
    const stopIfIdle = () => {
      const isIdle = worker.served === served && !worker.load && !seat.waiting && !this.holdings.heldBy(worker);
      served = worker.served;
      if (isIdle) worker.stop().catch((err) => this.log.error({ err }, "dispose failed"));
    };
    // A quiet stretch is seen within twice its length, and a call costs no timer.
    const idleCheck = this.isWarm || this.isSerial ? undefined : setInterval(stopIfIdle, idleTimeout).unref();
    worker.onEnd = (crash) => {
      clearInterval(idleCheck);
      if (worker.served || Date.now() > readyAt + STABLE_AFTER) this.backoff.recovered();
      if (crash) this.log.warn(crash.message);
      this.vacate(seat, crash);
    };
  }

  private vacate(seat: Seat, failure: Error | undefined): void {
    this.seats.delete(seat);
    if (seat.worker) this.holdings.forget(seat.worker);
    if (failure) this.backoff.failed(failure);
    if (this.isDisposed || this.seats.size || !(this.holdings.any || this.isWarm)) return;
    const revive = () => {
      if (!this.seats.size) this.addSeat().ready.catch(({ message }) => this.log.warn(`restart failed: ${message}`));
    };
    clearTimeout(this.revival);
    this.revival = setTimeout(revive, this.backoff.wait).unref();
  }

  private takeSpare(): Opened | undefined {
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
