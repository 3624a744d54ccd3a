import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, Log } from "../../protocol/plugin/context.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import type { Program } from "../code/program.js";
import { type Facts, type GuestFrame, type Hold, Probe } from "../frames.js";
import { allowance } from "../runners/allowance.js";
import type { Launch } from "../runners/index.js";
import type { Ending } from "../runners/wire.js";
import type { Backlog } from "./backlog.js";
import { Channel } from "./channel.js";
import { Control } from "./control.js";
import { Errands } from "./errands.js";
import { Crash, fromFailure } from "./failure.js";
import { type Pulse, wait } from "./pulse.js";

/** Whoever keeps a worker's subscriptions, services and timers. */
export interface Keeper {
  hold(worker: Worker, handler: number, hold: Hold): void;
  release(worker: Worker, handler: number): void;
}

/** What a guest's operations act on: a call, or the plugin's own context. */
interface Scope {
  ctx: Context;
  /** What an operation that the guest does not wait for would have thrown there. It fails the call. */
  fault?: ConclaveError;
  mayLog?: () => boolean;
}

interface Call extends Scope {
  /** Gives the call to another worker. */
  again(): Promise<Json>;
  resolve(output: Json | Promise<Json>): void;
  reject(error: ConclaveError): void;
  isAborted: boolean;
  hasStreamed: boolean;
}

const LOGS_PER_SECOND = 10_000;
const STOPPED: Ending = { reason: "it was stopped" };

/** One thread, process or QuickJS engine with a plugin in it, from its start to its end. */
export class Worker {
  /** `retired` takes no more calls, and ends when those that it has are over. */
  state: "starting" | "ready" | "retired" | "ended" = "starting";
  /** Settles when it has really gone. */
  readonly ended: Promise<void>;
  /** Runs before its calls hear of its end. There is no crash if it was asked to go. */
  onEnd?: (crash: Crash | undefined) => void;
  /** Calls answered so far, not counting its own timers. */
  served = 0;
  readonly pulse: Pulse;
  private readonly channel: Channel;
  private readonly control: Control;
  private readonly calls = new Map<number, Call>();
  private readonly errands: Errands;
  private own?: Scope;
  private keeper?: Keeper;
  private denial?: ConclaveError;
  private stopping?: Promise<void>;
  private wasDismissed = false;
  private wasOutdated = false;
  private lastId = 0;
  /** The last call that it began, if it said so as it died. */
  private lastBegun = Infinity;

  constructor(
    launch: Launch,
    private readonly placement: Placement,
    private readonly log: Log,
    backlog: Backlog,
  ) {
    this.channel = new Channel(launch, placement, log, (frame, size) => this.handle(frame, size));
    this.control = new Control((message) => this.channel.send(["comlink", message]));
    this.pulse = this.channel.pulse;
    this.errands = new Errands(
      backlog,
      (frame) => this.channel.send(frame),
      (failure) => fromFailure(failure, placement, log),
    );
    this.ended = this.channel.ended.then((ending) => this.end(ending));
  }

  get load(): number {
    return this.calls.size;
  }

  /** Whether a path that it was granted has been replaced since it started. The guest is told which. */
  isOutdated(): boolean {
    const paths = this.channel.runner.outdated?.();
    if (!paths) return false;
    if (paths.length || this.wasOutdated) this.channel.send(["outdated", paths]);
    this.wasOutdated = paths.length > 0;
    return this.wasOutdated;
  }

  async open(program: Program): Promise<Probe> {
    const { name, dir, config, maxPayload, startTimeout } = this.placement;
    const loaded = await this.step("loading", startTimeout, (guest) =>
      guest.load({ name, dir, config, maxPayload, program }),
    );
    const probe = Probe.safeParse(loaded);
    if (probe.success) return probe.data;
    const [issue] = probe.error.issues;
    throw new ConclaveError("PLUGIN_FAILED", `its ${issue?.path.slice(1).join(".")} is not valid: ${issue?.message}`);
  }

  async setUp(ctx: Context, keeper: Keeper, limit: number): Promise<void> {
    this.own = { ctx };
    this.keeper = keeper;
    await this.step("setup", limit, (guest) => guest.setup());
    if (this.own.fault) throw this.own.fault;
    if (this.state === "starting") this.state = "ready";
  }

  /** Settles when the guest's code has stopped, or has been killed. */
  call(handler: number, payload: Json, ctx: Context, again: Call["again"]): Promise<Json> {
    return new Promise((resolve, reject) => {
      const id = ++this.lastId;
      this.calls.set(id, { ctx, again, resolve, reject, isAborted: false, hasStreamed: false });
      this.channel.expect(ctx.deadline);
      this.channel.send(["call", id, handler, payload, factsOf(ctx)]);
      // A timer's task runs in the plugin's own context, where listeners would pile up.
      if (ctx !== this.own?.ctx) ctx.onAbort((reason) => this.abort(id, reason));
    });
  }

  /** Takes no more calls, and stops when those that it has are over. */
  retire(): void {
    this.state = "retired";
    if (!this.calls.size) this.stop().catch((err) => this.log.error({ err }, "dispose failed"));
  }

  /** Lets the plugin dispose of itself if it can, then ends the worker. Throws what `dispose` threw. */
  stop(): Promise<void> {
    this.stopping ??= (async () => {
      if (this.state === "ended") return;
      this.state = "retired";
      try {
        if (this.own && !this.control.isBusy) {
          this.pulse.answersWithin(this.placement.grace).then((isAlive) => {
            if (!isAlive) this.kill({ reason: "it was stuck" });
          });
          await this.step("dispose", this.placement.startTimeout, (guest) => guest.dispose());
        }
      } finally {
        await this.kill();
      }
    })();
    return this.stopping;
  }

  async kill(ending = STOPPED): Promise<void> {
    if (this.state !== "ended") this.state = "retired";
    this.wasDismissed = true;
    this.channel.kill(ending);
    await this.ended;
  }

  private async step(name: string, limit: number, run: Parameters<Control["call"]>[0]): Promise<unknown> {
    let overrun: ConclaveError | undefined;
    const expire = () => {
      overrun = new ConclaveError("TIMEOUT", `${name} took longer than ${limit} ms (startTimeout)`);
      this.kill();
    };
    const timer = limit === Infinity ? undefined : setTimeout(expire, limit);
    this.channel.expect(Infinity);
    try {
      const { value, failure } = await this.control.call(run);
      if (failure) throw fromFailure(failure, this.placement, this.log);
      return value;
    } catch (error) {
      throw overrun ?? error;
    } finally {
      clearTimeout(timer);
      if (!this.calls.size) this.channel.rest();
    }
  }

  private async abort(id: number, reason: ConclaveError): Promise<void> {
    const call = this.calls.get(id);
    if (!call) return;
    call.isAborted = true;
    this.channel.send(["abort", id, reason.toJSON()]);
    this.pulse.check();
    const { grace } = this.placement;
    // While the worker still turns, the other calls in it may finish before it is killed.
    for (let canWait = true; canWait; ) {
      const [isResponsive] = await Promise.all([this.pulse.answersWithin(grace), wait(grace)]);
      if (!this.calls.has(id)) return;
      this.state = "retired";
      canWait = isResponsive && this.hasLiveCalls();
    }
    this.killForOverrun();
  }

  private hasLiveCalls(): boolean {
    for (const call of this.calls.values()) if (!call.isAborted) return true;
    return false;
  }

  private killForOverrun(): void {
    const reason = `a call ignored its abort for more than ${this.placement.grace} ms (grace)`;
    if (!this.wasDismissed) this.log.warn(`killing a worker: ${reason}`);
    this.kill({ reason });
  }

  private handle(frame: GuestFrame, size: number): unknown {
    switch (frame[0]) {
      case "done":
      case "fail":
        return this.finish(frame);
      case "operate":
        return this.attempt(frame[1], () => this.operate(frame[1], frame[2], frame[3], frame[4], size));
      case "cancel":
        return this.errands.cancel(frame[1]);
      case "received":
        return this.errands.received(frame[1], frame[2]);
      case "hold":
        return this.attempt(frame[1], () => this.keeper?.hold(this, frame[2], frame[3]));
      case "release":
        return this.keeper?.release(this, frame[1]);
      case "comlink":
        return this.control.receive(frame[1]);
      case "leaving":
        this.lastBegun = frame[1];
        if (this.state === "ready") this.state = "retired";
        return;
      case "fatal": {
        const [, failure] = frame;
        if (failure.denial) this.denial = fromFailure(failure, this.placement, this.log);
        else this.log.error({ stack: failure.stack }, `uncaught error: ${failure.message}`);
        return this.channel.kill({ reason: `uncaught error: ${failure.message}` });
      }
    }
  }

  private finish(frame: Extract<GuestFrame, { 0: "done" | "fail" }>): void {
    const call = this.calls.get(frame[1]);
    if (!call) throw new Error("no such call");
    this.calls.delete(frame[1]);
    if (call.ctx !== this.own?.ctx) this.served++;
    if (call.fault) call.reject(call.fault);
    else if (frame[0] === "done") call.resolve(frame[2]);
    else call.reject(fromFailure(frame[2], this.placement, call.ctx.log));

    if (!this.calls.size && !this.control.isBusy) this.channel.rest();
    if (this.state !== "retired" || this.stopping || this.hasLiveCalls()) return;
    if (this.calls.size) this.killForOverrun();
    else this.stop().catch((err) => this.log.error({ err }, "dispose failed"));
  }

  private attempt(callId: number, action: () => unknown): void {
    try {
      action();
    } catch (error) {
      const call = callId === 0 && this.state === "starting" ? this.own : this.calls.get(callId);
      if (call) call.fault ??= ConclaveError.from(error);
      else this.log.warn(ConclaveError.from(error).message);
    }
  }

  private operate(callId: number, id: number, name: string, args: unknown[], size: number): void {
    const call = this.calls.get(callId);
    const scope = call ?? this.own;
    if (!scope) throw new ConclaveError("PLUGIN_FAILED", "there is no context before setup");
    if (name === "log") {
      scope.mayLog ??= allowance(LOGS_PER_SECOND, (notice) => this.log.warn(notice));
      if (!scope.mayLog()) return;
    }
    if (call?.ctx.streaming && /^(write|next|request|ask)$/.test(name)) call.hasStreamed = true;
    this.errands.start(id, scope.ctx, !call && callId !== 0, name, args, size);
  }

  private end(ending: Ending): void {
    this.state = "ended";
    const crash = new Crash(this.placement, ending);
    this.onEnd?.(this.wasDismissed ? undefined : crash);
    this.control.close(this.denial ?? crash);
    // To run a call again would repeat what its caller has already been sent.
    const final = new ConclaveError(crash.code, crash.message);
    for (const [id, call] of this.calls) {
      if (id > this.lastBegun && !call.isAborted) call.resolve(call.again());
      else call.reject(this.denial ?? (call.hasStreamed || call.isAborted ? final : crash));
    }
    this.calls.clear();
    this.errands.close();
  }
}

function factsOf(ctx: Context): Facts {
  const { runId, conversation, user, history, idempotencyKey, deadline, target, tool } = ctx;
  return {
    runId,
    conversation,
    user,
    history,
    idempotencyKey,
    target,
    tool,
    caller: ctx.caller || undefined,
    deadline: deadline === Infinity ? undefined : deadline,
    streaming: ctx.streaming || undefined,
    replaying: ctx.replaying || undefined,
  };
}
