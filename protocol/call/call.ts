import { randomBytes } from "node:crypto";
import { performance } from "node:perf_hooks";
import { ConclaveError, dataWithCause, isRetryable } from "../errors.js";
import type { Json, JsonObject } from "../json.js";
import type { Budget, Chunk, Description, Effect, Reply, Result, Spend, Usage, Utterance } from "../plugin/context.js";
import { whenAborted } from "../util/signals.js";
import type { Operation, Request } from "../wire/message.js";
import type { Outcome } from "../wire/step.js";
import { breachOf } from "./budget.js";

const { timeOrigin } = performance;

/** Every call to a worker needs a key, and a UUID for each would be a tenth of its cost. */
const KEY_PREFIX = randomBytes(12).toString("base64url");
let lastKey = 0;

/** Milliseconds since the epoch, from a clock that never steps back. */
export const now = (): number => timeOrigin + performance.now();

/** What a journal tells the process that takes one of its calls. */
export type Handover = Pick<Request, "journal" | "attempt" | "progress" | "inherited">;

/** A run's journal, as the rest of the core sees it. */
export interface StepRecorder {
  /** Answers the call if it has finished before. Otherwise it calls `proceed`, once the call has any approval it needs. */
  step(call: Call, payload: Json, proceed: () => void): void;
  /** The same for the plugin itself, inside its middleware. */
  innerStep(call: Call, outer: Call, proceed: () => void): void;
  ended(call: Call): void;
  handover(call: Call): Handover;
  receive(call: Call, handover: Handover): void;
  /** What the sender of a call from another process must know of the calls below it. */
  progress(call: Call): Outcome[] | undefined;
  effects(call: Call): Effect[];
  decision(call: Call, name: string): Promise<Json | undefined>;
  noteDecision(call: Call, name: string, value: Json): void;
  /** A plugin as this run first saw it, if the run is recorded. */
  describe(name: string): Promise<Description> | undefined;
}

/** Scratch space, by plugin and key. */
export type State = Record<string, JsonObject>;

/** What all the calls of one run share. */
export interface Run {
  readonly id: string;
  readonly conversation?: string;
  readonly user?: string;
  journal?: StepRecorder;
  /** It goes over a finished run, so nothing should hear of it. */
  readonly isReplay?: boolean;
  /** A setup made it during a reload, so it meets the versions that are about to take over. */
  readonly isStaging?: boolean;
  /** The version of the plugin that started it, outside any call. */
  readonly startedBy?: object;
  state?: State;
}

/** The callers of a call that came from another process. */
export interface Upstream {
  path: string[];
  /** The serial plugins among them, which wait for this call. */
  holding: string[];
  /** When each of them started, and what the run had used when this call was sent. */
  startedAt: number[];
  usage: Usage | undefined;
  /** The sender says that somebody has approved this call. */
  isApproved: boolean;
  onSpend(spend: Spend): void;
  /** Told when the callee's own timeout stops and starts again, as the sender keeps that clock too. */
  onWait(isWaiting: boolean): void;
}

/** Marks the part of a call that passes through middleware. */
export interface Layer {
  /** The call as its sender made it. */
  outer: Call;
  /** The middleware still to come; absent when this is the plugin itself. */
  rest?: string[];
}

type Listener = (call: Call) => void;

/** A request in flight: the live form of a message. It settles exactly once, and takes its descendants with it. */
export class Call {
  readonly startedAt = now();
  /** When it left the queue, and when it settled. Zero until then. */
  runningAt = 0;
  endedAt = 0;
  /** When it was handed to another process. */
  sentAt = 0;
  deadline: number;
  /** The deadline that its callers set, before the callee's own timeout, and the time that did not count towards that. */
  ceiling = 0;
  excused = 0;
  hops: number;

  output: Json = null;
  error: ConclaveError | undefined;
  details: JsonObject | undefined;
  spent: Required<Spend> | undefined;
  /** What it and its descendants have put in the run's state. */
  written: State | undefined;
  /** Set when it was stopped from outside, rather than answered. */
  aborted = false;

  /** Absent for a plain request to `execute`. */
  operation: Operation | undefined;
  /** Nobody waits for it: a notify or an event. */
  detached = false;
  layer: Layer | undefined;
  /** What the sender asked for beyond the payload. */
  step: string | undefined;
  approval = false;
  isDecision = false;
  takesOver = false;
  history: Utterance[] | undefined;
  budget: Budget | undefined;
  sink: ((chunk: Chunk) => void | Promise<void>) | undefined;

  /** The payload as its sender gave it. */
  input: unknown;
  /** Its callee is not idempotent. */
  isEffectful = false;
  /** It, or a call below it, has had an effect or may have. */
  hasEffects = false;
  /** What another process reported of the calls below it. */
  progress: Outcome[] | undefined;
  /** The journal's hook. The sender hears the answer only when this is done. */
  beforeAnswer: (() => Promise<void> | undefined) | undefined;

  /** Names it in the journal, the same on every attempt of the run. */
  key: string | undefined;
  traceparent: string | undefined;
  upstream: Upstream | undefined;
  /** The queue that it waits in, and whether it has a serial plugin to itself. */
  queue: { holder: Call | undefined } | undefined;
  exclusive = false;
  /** The version of the plugin that runs it. */
  servedBy: object | undefined;
  children: Set<Call> | undefined;

  /** Called first when it settles, for the dispatcher's bookkeeping. */
  tracker: { settled(call: Call): void; watch?(call: Call): void } | undefined;
  /** Its place among the calls in flight. */
  place = -1;
  private listeners: Listener[] | undefined;
  private writers: Set<() => void> | undefined;
  private controller: AbortController | undefined;
  private paused: ConclaveError | undefined;

  constructor(
    readonly run: Run,
    readonly parent: Call | undefined,
    readonly from: string,
    public to: string,
    /** Takes the answer to the sender. */
    private readonly deliver: Listener,
  ) {
    this.deadline = parent ? parent.deadline : Number.POSITIVE_INFINITY;
    this.hops = parent ? parent.hops + 1 : 1;
    if (parent) {
      this.traceparent = parent.traceparent;
      parent.children ??= new Set();
      parent.children.add(this);
    }
  }

  get settled(): boolean {
    return this.endedAt !== 0;
  }

  get root(): Call {
    return this.parent?.root ?? this;
  }

  /** Nobody waits for it, or for one of its callers. */
  get isInBackground(): boolean {
    return this.detached || (this.parent?.isInBackground ?? false);
  }

  /** Only the first call of a run has nobody to make it again. */
  get mayBeRetried(): boolean {
    return this.parent !== undefined || this.upstream !== undefined;
  }

  /** Its callee is not idempotent, and it finished or was cut off while it ran. */
  get tookEffect(): boolean {
    const { error } = this;
    const hasBegun = this.runningAt > 0 || this.sentAt > 0;
    return this.isEffectful && hasBegun && (!error || this.aborted || error.code === "PLUGIN_CRASHED");
  }

  ensureKey(): string {
    this.key ??= KEY_PREFIX + ++lastKey;
    return this.key;
  }

  noteEffect(): void {
    for (let call: Call | undefined = this; call && !call.hasEffects; call = call.parent) call.hasEffects = true;
  }

  /** Made on demand: a signal costs more than the rest of a call. */
  get signal(): AbortSignal {
    if (!this.controller) {
      const controller = new AbortController();
      this.controller = controller;
      this.onAbort((reason) => controller.abort(reason));
    }
    return this.controller.signal;
  }

  /** The plugins from the start of the run to this one. */
  get path(): string[] {
    const above = this.parent?.path ?? this.upstream?.path ?? [];
    return this.layer ? above : [...above, this.to];
  }

  /** The calls from the start of the run to this one, with when each started. */
  get chain(): { plugin: string; startedAt: number }[] {
    const { parent, upstream, to, startedAt } = this;
    const remote = (plugin: string, i: number) => ({ plugin, startedAt: upstream?.startedAt[i] ?? startedAt });
    const above = parent?.chain ?? upstream?.path.map(remote) ?? [];
    return this.layer ? above : [...above, { plugin: to, startedAt }];
  }

  /** What the whole run has used, as far as this process knows. */
  get runUsage(): Usage {
    if (this.parent) return this.parent.runUsage;
    const [own, before] = [this.usage, this.upstream?.usage];
    if (!before) return own;
    const cost = (own.cost ?? 0) + (before.cost ?? 0);
    const inputTokens = own.inputTokens + before.inputTokens;
    return { inputTokens, outputTokens: own.outputTokens + before.outputTokens, ...(cost && { cost }) };
  }

  /** The serial plugins that cannot go on until this call is answered. */
  get holding(): string[] {
    if (this.detached) return [];
    const { parent } = this;
    if (!parent) return this.upstream?.holding ?? [];
    return parent.exclusive ? [...parent.holding, parent.to] : parent.holding;
  }

  get usage(): Usage {
    if (!this.spent) return { inputTokens: 0, outputTokens: 0 };
    const { inputTokens, outputTokens, cost } = this.spent;
    return cost ? { inputTokens, outputTokens, cost } : { inputTokens, outputTokens };
  }

  limit(timeout: number): void {
    if (this.startedAt + timeout < this.deadline) this.deadline = this.startedAt + timeout;
  }

  /** Applies the callee's own timeout. */
  allow(timeout: number): void {
    this.ceiling = this.deadline;
    this.limit(timeout);
  }

  /** Stops the callee's own timeout, in the middleware round it too, and gives the function that starts it again. */
  stopClock(): (() => void) | undefined {
    const outer = this.layer?.outer ?? this;
    const { deadline, ceiling } = outer;
    if (deadline >= ceiling) return undefined;
    const bound = [outer];
    for (let call: Call = this; call !== outer; call = call.parent as Call) {
      if (call.deadline === deadline) bound.push(call);
    }
    for (const call of bound) call.deadline = ceiling;
    const since = now();
    outer.upstream?.onWait(true);
    return () => {
      const excused = Math.min(ceiling - deadline, now() - since);
      for (const call of bound) {
        call.deadline = deadline + excused;
        call.excused += excused;
      }
      if (outer.settled) return;
      outer.tracker?.watch?.(outer);
      outer.upstream?.onWait(false);
    };
  }

  /** Hands a chunk to the sender. Resolves when that has room for more, or when the call has ended. */
  async write(chunk: Chunk): Promise<void> {
    if (this.settled) return;
    try {
      const room = this.sink?.(chunk);
      if (!room) return;
      // A set, since a long stream would otherwise leave one listener behind for each chunk.
      if (!this.writers) {
        this.writers = new Set();
        this.onSettle(() => this.writers?.forEach((wake) => void wake()));
      }
      const { writers } = this;
      await new Promise<void>((wake, reject) => {
        writers.add(wake);
        Promise.resolve(room)
          .then(wake, reject)
          .finally(() => writers.delete(wake));
      });
    } catch (error) {
      this.abort(ConclaveError.from(error));
    }
  }

  resolve(output: Json): void {
    if (this.settled) return;
    // A plugin that swallows PAUSED must not pass the run off as finished.
    if (this.paused) return void this.reject(this.paused);
    // Code that blocked the loop can answer before the timer fires. In a worker it would have timed out.
    const time = now();
    if (time > this.deadline) return void this.expire();
    this.output = output;
    this.settle(time);
  }

  /** The callee failed. */
  reject(error: unknown): void {
    if (this.settled) return;
    const own = ConclaveError.from(error);
    // A branch that waits for approval must not hide that another has failed.
    const isOtherFailure = own.cause instanceof ConclaveError && own.cause.code !== "PAUSED";
    this.error = isOtherFailure ? own : (this.paused ?? own);
    this.settle(now());
  }

  /** Stops the call from outside, with all that it started. */
  abort(reason: ConclaveError): void {
    if (this.settled) return void this.stopChildren(reason, true);
    this.aborted = true;
    this.error = reason;
    this.settle(now());
  }

  expire(): void {
    const allowed = Math.max(0, Math.round(this.deadline - this.startedAt - this.excused));
    this.abort(new ConclaveError("TIMEOUT", `"${this.to}" did not answer within ${allowed} ms`));
  }

  /** Cancels the call when `signal` aborts. */
  follow(signal: AbortSignal): void {
    const cancel = () => this.abort(new ConclaveError("CANCELLED", "the call was cancelled", { cause: signal.reason }));
    this.onSettle(whenAborted(signal, cancel));
  }

  onSettle(listener: Listener): void {
    if (this.settled) listener(this);
    else if (this.listeners) this.listeners.push(listener);
    else this.listeners = [listener];
  }

  onAbort(listener: (reason: ConclaveError) => void): void {
    this.onSettle(({ aborted, error }) => aborted && listener(error as ConclaveError));
  }

  /** Adds to this call and its ancestors, and aborts the outermost whose budget that passes. */
  spend(spend: Spend): void {
    let breach: [Call, ConclaveError] | undefined;
    for (let call: Call | undefined = this; call; call = call.parent) {
      call.spent ??= { inputTokens: 0, outputTokens: 0, cost: 0, steps: 0 };
      const { spent } = call;
      spent.inputTokens += spend.inputTokens ?? 0;
      spent.outputTokens += spend.outputTokens ?? 0;
      spent.cost += spend.cost ?? 0;
      spent.steps += spend.steps ?? 0;
      const error = breachOf(call, spend, this.to);
      if (error) breach = [call, error];
      call.upstream?.onSpend(spend);
    }
    breach?.[0].abort(breach[1]);
  }

  /** Writes to the run's state. Each call keeps its own share, which is all that a record or a response needs. */
  keep(state: State): void {
    this.run.state = mergeState(this.run.state, state);
    for (let call: Call | undefined = this; call; call = call.parent) call.written = mergeState(call.written, state);
  }

  reply(): Reply {
    const { error, usage, details = {} } = this;
    return error
      ? { ok: false, error: dataWithCause(error), details, usage }
      : { ok: true, output: this.output, details, usage };
  }

  result(): Result {
    const { error, usage, details = {}, output } = this;
    const runId = this.run.id;
    if (!error) return { runId, ok: true, output, details, usage };
    // Whoever tries again starts a new run, which would repeat this one's effects.
    const advice = this.hasEffects && isRetryable(error) ? { retryable: false, retryAfter: undefined } : {};
    const told = new ConclaveError(error.code, error.message, { ...error.toJSON(), ...advice });
    return { runId, ok: false, error: told.toJSON(), details, usage };
  }

  private settle(time: number): void {
    this.endedAt = time;
    this.tracker?.settled(this);
    const { error, parent } = this;
    if (error) {
      if (error.code === "PAUSED" && parent && !this.detached) parent.paused ??= error;
      if (this.children?.size) {
        const orphaned = () =>
          new ConclaveError("CANCELLED", `cancelled because "${this.to}" ended with ${error.code}`);
        this.stopChildren(error.code === "TIMEOUT" || error.code === "CANCELLED" ? error : orphaned(), this.aborted);
      }
    }
    if (this.listeners) for (const listener of this.listeners) listener(this);
    this.listeners = undefined;
    this.leaveTree();
    const recording = this.beforeAnswer?.();
    if (recording) void recording.then(() => this.deliver(this));
    else this.deliver(this);
  }

  /** A notify outlives a sender that merely failed, but not one that was stopped. */
  private stopChildren(reason: ConclaveError, detachedToo: boolean): void {
    for (const child of this.children ?? []) if (detachedToo || !child.detached) child.abort(reason);
  }

  /** A settled call stays in the tree while it has live descendants, so that a cancellation still finds them. */
  private leaveTree(): void {
    if (!this.settled || this.children?.size) return;
    if (this.parent?.children?.delete(this)) this.parent.leaveTree();
  }
}

/** Changes `into`. Its objects have no prototype, so that any name can be a key. */
export function mergeState(into: State = Object.create(null), state: State): State {
  for (const [plugin, own] of Object.entries(state))
    into[plugin] = Object.assign(into[plugin] ?? Object.create(null), own);
  return into;
}
