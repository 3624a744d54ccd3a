import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, Log } from "../../protocol/plugin/context.js";
import type { HostContext } from "../../protocol/plugin/instance.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import { IdTable } from "../../protocol/util/id-table.js";
import type { Program } from "../code/program.js";
import { type GuestFrame, Probe, type Registration } from "../frames.js";
import { allowance } from "../runners/allowance.js";
import type { Launch } from "../runners/index.js";
import type { Ending } from "../runners/wire.js";
import type { Backlog } from "./backlog.js";
import { Channel } from "./channel.js";
import { Control } from "./control.js";
import { Crash, fromFailure, type Site } from "./failure.js";
import { type Heartbeat, wait } from "./heartbeat.js";
import { PendingOperations } from "./pending-operations.js";
import { errorsOf, fieldsOf, type Scope } from "./scope.js";
import { type Settings, settingsOf } from "./settings.js";

/** Keeps a worker's subscriptions, services and timers. */
export interface Registrar {
  register(worker: Worker, handler: number, registration: Registration): void;
  unregister(worker: Worker, handler: number): void;
}

interface ActiveCall extends Scope {
  /** Gives the call to another worker. */
  again(): Promise<Json>;
  resolve(output: Json | Promise<Json>): void;
  reject(error: ConclaveError): void;
  isAborted: boolean;
  hasStreamed: boolean;
  hasHeardPause?: boolean;
}

const LOGS_PER_SECOND = 10_000;
const STARTS_BRANCH = new Set(["request", "ask", "next", "service"]);
const STOPPED: Ending = { reason: "it was stopped" };

/** One thread, process or QuickJS engine with a plugin in it, from its start to its end. */
export class Worker {
  /** `retired` takes no more calls, and ends when those that it has are over. */
  state: "starting" | "ready" | "retired" | "ended" = "starting";
  /** Settles when the worker has really gone. */
  readonly ended: Promise<void>;
  /** Runs before the worker's calls are told of its end. There is no crash if the worker was asked to stop. */
  onEnd?: (crash: Crash | undefined) => void;
  /** Calls answered so far, not counting its own timers. */
  served = 0;
  readonly heartbeat: Heartbeat;
  private readonly channel: Channel;
  private readonly control: Control;
  private readonly calls = new IdTable<ActiveCall>();
  private readonly operations: PendingOperations;
  private readonly site: Site;
  private settings: Settings;
  private own?: Scope;
  private registrar?: Registrar;
  private denial?: ConclaveError;
  private stopping?: Promise<void>;
  private wasDismissed = false;
  private wasOutdated = false;
  /** The last call that the guest began, if it said so as it died. */
  private lastBegun = Infinity;

  constructor(
    launch: Launch,
    private readonly placement: Placement,
    private readonly log: Log,
    backlog: Backlog,
  ) {
    this.settings = settingsOf(placement);
    this.channel = new Channel(launch, placement, log, (frame, size) => this.handle(frame, size));
    this.site = { placement, confinement: this.channel.runner.confinement };
    this.control = new Control((message) => this.channel.send(["comlink", message]));
    this.heartbeat = this.channel.heartbeat;
    this.operations = new PendingOperations(
      backlog,
      (frame) => this.channel.send(frame),
      (failure) => fromFailure(failure, this.site, log),
    );
    this.ended = this.channel.ended.then((ending) => this.end(ending));
  }

  get load(): number {
    return this.calls.size;
  }

  /** Whether a granted path has been replaced since the worker started. The guest is told which. */
  isOutdated(): boolean {
    const paths = this.channel.runner.outdated?.();
    if (!paths) return false;
    if (paths.length || this.wasOutdated) this.channel.send(["outdated", paths]);
    this.wasOutdated = paths.length > 0;
    return this.wasOutdated;
  }

  async open(program: Program): Promise<Probe> {
    const { name, dir, config, maxPayload } = this.placement;
    const loaded = await this.step("loading", (guest) => guest.load({ name, dir, config, maxPayload, program }));
    const probe = Probe.safeParse(loaded);
    if (probe.success) {
      this.settings = settingsOf(this.placement, probe.data.traits.defaults);
      return probe.data;
    }
    const [issue] = probe.error.issues;
    throw new ConclaveError("PLUGIN_FAILED", `its ${issue?.path.slice(1).join(".")} is not valid: ${issue?.message}`);
  }

  async setUp(ctx: Context, registrar: Registrar): Promise<void> {
    this.own = { ctx };
    this.registrar = registrar;
    await this.step("setup", (guest) => guest.setup());
    if (this.own.fault) throw this.own.fault;
    if (this.state === "starting") this.state = "ready";
  }

  /** Settles when the guest's code has stopped, or has been killed. Until then its usage counts, even after an abort. */
  call(handler: number, payload: Json, ctx: Context, again: ActiveCall["again"]): Promise<Json> {
    return new Promise((resolve, reject) => {
      const id = this.calls.add({ ctx, again, resolve, reject, isAborted: false, hasStreamed: false });
      this.channel.expect(ctx.deadline);
      this.channel.send(["call", id, handler, payload, fieldsOf(ctx)]);
      // A timer's task runs in the plugin's own context, where listeners would pile up.
      if (ctx !== this.own?.ctx) ctx.onAbort((reason) => this.abort(id, reason));
    });
  }

  /** The worker takes no more calls, and stops when those that it has are over. */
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
          this.heartbeat.answersWithin(this.placement.grace).then((isAlive) => {
            if (!isAlive) this.kill({ reason: "it was stuck" });
          });
          await this.step("dispose", (guest) => guest.dispose());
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

  private async step(name: string, run: Parameters<Control["call"]>[0]): Promise<unknown> {
    const limit = this.settings.startTimeout;
    let overrun: ConclaveError | undefined;
    const expire = () => {
      overrun = new ConclaveError("TIMEOUT", `${name} took longer than ${limit} ms (startTimeout)`);
      this.kill();
    };
    const timer = limit === Infinity ? undefined : setTimeout(expire, limit);
    this.channel.expect(Infinity);
    try {
      const { value, failure } = await this.control.call(run);
      if (failure) throw fromFailure(failure, this.site, this.log);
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
    this.heartbeat.check();
    const { grace } = this.placement;
    // While the worker's event loop still turns, the other calls in it may finish before it is killed.
    for (let canWait = true; canWait; ) {
      const [isResponsive] = await Promise.all([this.heartbeat.answersWithin(grace), wait(grace)]);
      if (!this.calls.get(id)) return;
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
        return this.operations.cancel(frame[1]);
      case "paused": {
        const call = this.calls.get(frame[1]);
        if (call) call.hasHeardPause = true;
        return;
      }
      case "received":
        return this.operations.received(frame[1], frame[2]);
      case "register":
        return this.attempt(frame[1], () => this.registrar?.register(this, frame[2], frame[3]));
      case "unregister":
        return this.registrar?.unregister(this, frame[1]);
      case "comlink":
        return this.control.receive(frame[1]);
      case "leaving":
        this.lastBegun = frame[1];
        if (this.state === "ready") this.state = "retired";
        return;
      case "fatal": {
        const [, failure] = frame;
        const error = fromFailure(failure, this.site, this.log);
        const reason = `uncaught error: ${error.message}`;
        if (error.code === "PERMISSION_DENIED" && failure.code !== error.code) this.denial = error;
        else this.log.error({ stack: failure.stack }, reason);
        return this.channel.kill({ reason });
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
    else call.reject(fromFailure(frame[2], this.site, call.ctx.log, errorsOf(call, frame[2].causes)));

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
    // Requests that a guest sends together arrive one by one, and the first may have paused the call meanwhile.
    if (call && !call.hasHeardPause && STARTS_BRANCH.has(name)) (call.ctx as HostContext).noteBranch();
    this.operations.start(id, call ?? { ctx: scope.ctx }, !call && callId !== 0, name, args, size);
  }

  private end(ending: Ending): void {
    this.state = "ended";
    const crash = new Crash(this.placement.name, this.settings.idempotent, ending);
    this.onEnd?.(this.wasDismissed ? undefined : crash);
    this.control.close(this.denial ?? crash);
    // To run a call again would repeat what its caller has already been sent.
    const final = new ConclaveError(crash.code, crash.message);
    for (const [id, call] of this.calls.entries()) {
      if (id > this.lastBegun && !call.isAborted) call.resolve(call.again());
      else call.reject(this.denial ?? (call.hasStreamed || call.isAborted ? final : crash));
    }
    this.calls.clear();
    this.operations.close();
  }
}
