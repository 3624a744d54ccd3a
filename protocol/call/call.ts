import { randomBytes } from "node:crypto";
import { ConclaveError } from "../errors.js";
import type { Json, JsonObject } from "../json.js";
import type { Budget, Chunk, Spend, Utterance } from "../plugin/context.js";
import type { ApprovalOptions } from "../plugin/waits.js";
import type { Operation } from "../wire/message.js";
import { breachOf, tighter } from "./budget.js";
import { Clock, now } from "./clock.js";
import { mergeState, type Run, type State, type Upstream } from "./run.js";

/** Every call to a worker needs a key, and a UUID for each would be a tenth of its cost. */
const KEY_PREFIX = randomBytes(12).toString("base64url");
let lastKey = 0;
/** The pieces are joined, since a sum of strings makes `JSON.stringify` three times slower for the whole message. */
const nextKey = (): string => [KEY_PREFIX, (++lastKey).toString(36)].join("");

/** What a sender asks for. It never changes once the call is made. */
export interface CallRequest {
  readonly run: Run;
  readonly parent?: Call;
  readonly from: string;
  readonly to: string;
  /** The payload as the sender gave it. The callee gets a copy. */
  readonly input?: unknown;
  /** Absent for a plain request to `execute`. */
  readonly operation?: Operation;
  /** Nobody waits for the answer: a notify or an event. */
  readonly detached?: boolean;
  /** An announced event: it takes no deadline from its sender, and is not stopped with it. */
  readonly outlivesSender?: boolean;
  readonly step?: string;
  readonly approval?: boolean | ApprovalOptions;
  readonly isDecision?: boolean;
  readonly takesOver?: boolean;
  readonly history?: Utterance[];
  readonly budget?: Budget;
  readonly sink?: (chunk: Chunk) => void | Promise<void>;
  readonly traceparent?: string;
  /** Marks a part of a call that passes through middleware. `rest` is the middleware still to come, if this is one. */
  readonly layer?: { readonly outer: Call; readonly rest?: string[] };
  readonly upstream?: Upstream;
}

/** What the callee's config adds to a request. */
export type Terms = { approval?: ApprovalOptions; budget?: Budget; isEffectful: boolean; survivesCrashes?: boolean };

/** The dispatcher, as its calls see it. */
export interface Tracker {
  /** Told when the call's deadline has moved. */
  watch(call: Call): void;
  /** Gives the error that the call settles with: one with no secrets, and with safe advice on retrying. */
  review(call: Call, error: ConclaveError): ConclaveError;
  /** The first to hear of the call's end. A promise delays everybody else. */
  settled(call: Call): Promise<void> | undefined;
}

type Listener = (call: Call) => void;

/** A request in flight: the live form of a message. It settles exactly once, and takes its descendants with it. */
export class Call {
  readonly run: Run;
  readonly parent: Call | undefined;
  readonly from: string;
  readonly to: string;
  readonly request: CallRequest;
  readonly hops: number;
  readonly clock: Clock;

  // Each of these has one writer, so that no lookup is needed on the path of every call.
  /** Kept by `InFlight`. */
  inFlightIndex: number | undefined;
  /** Kept by `Queue`: the queue that the call waits in, and whether it has a serial plugin to itself. */
  queue: { holder: Call | undefined } | undefined;
  exclusive = false;
  /** Kept by the journal: whether it has named this call, and its view of the calls that this one makes. */
  isJournalled = false;
  callees: object | undefined;

  #status: "open" | "answered" | "aborted" = "open";
  #runningAt: number | undefined;
  #endedAt: number | undefined;
  #servedBy: object | undefined;
  #approval: ApprovalOptions | undefined;
  #budget: Budget | undefined;
  #isEffectful = false;
  #survivesCrashes = false;
  #key: string | undefined;
  #traceparent: string | undefined;
  #output: Json = null;
  #error: ConclaveError | undefined;
  #details: JsonObject | undefined;
  #spent: Required<Spend> | undefined;
  #written: State | undefined;
  #hasEffectsBelow = false;
  #isAway = false;
  /** An array, with each child's place kept on it, costs half of what a Set does. */
  #children: Call[] | undefined;
  #childIndex = -1;
  /** The error of a wait that is pending, its own or a descendant's. */
  #pause: ConclaveError | undefined;
  #isOnlyWaiting = false;
  #tracker: Tracker | undefined;
  #listeners: Listener[] | undefined;
  #beforeAnswer: (() => Promise<void> | undefined) | undefined;
  readonly #deliver: Listener;

  /** `deliver` takes the answer to the sender. */
  constructor(request: CallRequest, deliver: Listener) {
    const { parent, layer, upstream } = request;
    this.run = request.run;
    this.parent = parent;
    this.from = request.from;
    this.to = request.to;
    this.request = request;
    this.hops = layer ? layer.outer.hops : (parent?.hops ?? upstream?.path.length ?? 0) + 1;
    this.clock = new Clock(parent && !request.outlivesSender ? parent.clock.deadline : Number.POSITIVE_INFINITY);
    this.#traceparent = parent ? parent.#traceparent : request.traceparent;
    this.#deliver = deliver;
    if (!parent) return;
    parent.#children ??= [];
    this.#childIndex = parent.#children.push(this) - 1;
  }

  get settled(): boolean {
    return this.#status !== "open";
  }
  /** It was stopped from outside, and not answered by its callee. */
  get aborted(): boolean {
    return this.#status === "aborted";
  }
  /** When its callee began, here or in another process. */
  get runningAt(): number | undefined {
    return this.#runningAt;
  }
  get endedAt(): number | undefined {
    return this.#endedAt;
  }
  /** The version of the plugin that runs it in this process. */
  get servedBy(): object | undefined {
    return this.#servedBy;
  }
  get approval(): boolean {
    return Boolean(this.request.approval || this.#approval);
  }
  /** What the sender and the callee's config ask of its approval. The earlier expiry counts. */
  get approvalOptions(): ApprovalOptions {
    const asked: ApprovalOptions = Object(this.request.approval);
    const expires = Math.min(asked.expires ?? Infinity, this.#approval?.expires ?? Infinity);
    return { schema: asked.schema, expires: expires < Infinity ? expires : undefined };
  }
  get budget(): Budget | undefined {
    const [asked, own] = [this.request.budget, this.#budget];
    return asked && own ? tighter(asked, own) : (asked ?? own);
  }
  /** Its callee is not idempotent. */
  get isEffectful(): boolean {
    return this.#isEffectful;
  }
  /** Its callee is idempotent and in a worker, so a crash makes it run again. */
  get survivesCrashes(): boolean {
    return this.#survivesCrashes;
  }
  /** Names it in the journal, the same on every try. */
  get key(): string | undefined {
    return this.#key;
  }
  get traceparent(): string | undefined {
    return this.#traceparent;
  }
  get output(): Json {
    return this.#output;
  }
  get error(): ConclaveError | undefined {
    return this.#error;
  }
  get details(): JsonObject | undefined {
    return this.#details;
  }
  /** What it and its descendants have used. */
  get spent(): Readonly<Required<Spend>> | undefined {
    return this.#spent;
  }
  /** What it and its descendants have put in the run's state. */
  get written(): State | undefined {
    return this.#written;
  }
  /** A descendant has had an effect or may have, here, in another process or in an earlier try. */
  get hasEffectsBelow(): boolean {
    return this.#hasEffectsBelow;
  }
  /** Another process may have begun it, and has not said what it did. */
  get isAway(): boolean {
    return this.#isAway;
  }
  /** Its calls that are open, or that have open descendants. */
  get children(): readonly Call[] | undefined {
    return this.#children;
  }

  track(tracker: Tracker): void {
    this.#tracker = tracker;
  }

  admit({ approval, budget, isEffectful, survivesCrashes = false }: Terms): void {
    this.#approval = approval;
    this.#budget = budget;
    this.#isEffectful = isEffectful;
    this.#survivesCrashes = survivesCrashes;
  }

  /** Gives it a key, or with no argument a random one unless it has one. */
  name(key = this.#key ?? nextKey()): string {
    this.#key = key;
    return key;
  }

  /** Makes a span the parent of the calls that this one makes. */
  enterSpan(traceparent: string): void {
    this.#traceparent = traceparent;
  }

  begin(time: number, servedBy?: object): void {
    this.#runningAt = time;
    this.#servedBy = servedBy;
  }

  /** Stops the callee's own timeout, in the middleware round it too, and gives the function that starts it again. */
  stopClock(): (() => void) | undefined {
    const outer = this.request.layer?.outer ?? this;
    const { deadline, ceiling } = outer.clock;
    if (deadline >= ceiling) return undefined;
    const restarts = [outer.clock.pause(ceiling)];
    for (let call: Call = this; call !== outer; call = call.parent as Call) {
      if (call.clock.deadline === deadline) restarts.push(call.clock.pause(ceiling));
    }
    const since = now();
    outer.request.upstream?.onWait(true);
    return () => {
      const elapsed = now() - since;
      for (const restart of restarts) restart(elapsed);
      if (outer.settled) return;
      outer.#tracker?.watch(outer);
      outer.request.upstream?.onWait(false);
    };
  }

  setDetails(details: JsonObject | undefined): void {
    this.#details = details;
  }

  /** Adds to this call and its ancestors, and aborts the outermost whose budget that passes. */
  spend(spend: Spend): void {
    let breach: [Call, ConclaveError] | undefined;
    for (let call: Call | undefined = this; call; call = call.parent) {
      call.#spent ??= { inputTokens: 0, outputTokens: 0, cost: 0, steps: 0 };
      const spent = call.#spent;
      spent.inputTokens += spend.inputTokens ?? 0;
      spent.outputTokens += spend.outputTokens ?? 0;
      spent.cost += spend.cost ?? 0;
      spent.steps += spend.steps ?? 0;
      const error = breachOf(call, spend, this.to);
      if (error) breach = [call, error];
      call.request.upstream?.onSpend(spend);
    }
    breach?.[0].abort(breach[1]);
  }

  /** Writes to the run's state. Each call keeps its own share, which is all that a record or a response needs. */
  keep(state: State): void {
    this.run.state = mergeState(this.run.state, state);
    for (let call: Call | undefined = this; call; call = call.parent) call.#written = mergeState(call.#written, state);
  }

  setAway(isAway: boolean): void {
    this.#isAway = isAway;
  }

  noteEffectBelow(): void {
    for (let call: Call | undefined = this; call && !call.#hasEffectsBelow; call = call.parent)
      call.#hasEffectsBelow = true;
  }

  /** Its callee waits for something, so the call ends as PAUSED whatever the callee makes of that. */
  pause(error: ConclaveError): void {
    this.#pause ??= error;
    this.#isOnlyWaiting ||= !this.#children?.some((child) => !child.settled && !child.request.detached);
  }

  /** Its callee has begun another branch without knowing of the pause. */
  noteBranch(): void {
    this.#isOnlyWaiting = false;
  }

  /** Its pause, if no other branch was under way when that came. What it calls next is then a reaction to the pause. */
  get haltedBy(): ConclaveError | undefined {
    return this.#isOnlyWaiting ? this.#pause : undefined;
  }

  resolve(output: Json): void {
    if (this.settled) return;
    // A plugin that swallows PAUSED must not pass the run off as finished.
    if (this.#pause) return void this.reject(this.#pause);
    // Code that blocked the loop can answer before the timer fires. In a worker it would have timed out.
    const time = now();
    if (time > this.clock.deadline) return void this.expire();
    this.#output = output;
    this.#settle("answered", time);
  }

  /** The callee failed. */
  reject(error: unknown): void {
    if (this.settled) return;
    const own = ConclaveError.from(error);
    // A branch that waits for approval must not hide that another has failed.
    const isOtherFailure = own.cause instanceof ConclaveError && own.cause.code !== "PAUSED";
    this.#error = isOtherFailure ? own : (this.#pause ?? own);
    this.#settle("answered", now());
  }

  /** Stops the call from outside, with all that it started. */
  abort(reason: ConclaveError): void {
    if (this.settled) return void this.#stopChildren(reason, true);
    this.#error = reason;
    this.#settle("aborted", now());
  }

  expire(): void {
    this.abort(new ConclaveError("TIMEOUT", `"${this.to}" did not answer within ${this.clock.allowed} ms`));
  }

  onSettle(listener: Listener): void {
    if (this.settled) listener(this);
    else if (this.#listeners) this.#listeners.push(listener);
    else this.#listeners = [listener];
  }

  onAbort(listener: (reason: ConclaveError) => void): void {
    this.onSettle(({ aborted, error }) => aborted && listener(error as ConclaveError));
  }

  /** The journal's hook. It runs once the call has settled, and the sender hears the answer only when it is done. */
  beforeAnswer(hook: () => Promise<void> | undefined): void {
    this.#beforeAnswer = hook;
  }

  #settle(status: "answered" | "aborted", time: number): void {
    const { parent } = this;
    this.#status = status;
    this.#endedAt = time;
    if (this.#error && this.#tracker) this.#error = this.#tracker.review(this, this.#error);
    const delay = this.#tracker?.settled(this);
    const error = this.#error;
    if (error?.code === "PAUSED" && parent && !this.request.detached) parent.pause(error);
    if (error && this.#children?.length) {
      const isPassedOn = error.code === "TIMEOUT" || error.code === "CANCELLED";
      const message = `cancelled because "${this.to}" ended with ${error.code}`;
      this.#stopChildren(isPassedOn ? error : new ConclaveError("CANCELLED", message), this.aborted);
    }
    if (delay) void delay.then(() => this.#answer());
    else this.#answer();
  }

  #answer(): void {
    if (this.#listeners) for (const listener of this.#listeners) listener(this);
    this.#listeners = undefined;
    this.#leaveTree();
    const recording = this.#beforeAnswer?.();
    if (recording) void recording.then(() => this.#deliver(this));
    else this.#deliver(this);
  }

  /** A notify outlives a sender that merely failed, but not one that was stopped. */
  #stopChildren(reason: ConclaveError, detachedToo: boolean): void {
    for (const child of [...(this.#children ?? [])]) {
      if (!child.request.detached || (detachedToo && !child.request.outlivesSender)) child.abort(reason);
    }
  }

  /** A settled call stays in the tree while it has live descendants, so that a cancellation still finds them. */
  #leaveTree(): void {
    const { parent } = this;
    if (!parent || this.#childIndex < 0 || !this.settled || this.#children?.length) return;
    const siblings = parent.#children as Call[];
    const last = siblings.pop() as Call;
    if (last !== this) {
      siblings[this.#childIndex] = last;
      last.#childIndex = this.#childIndex;
    }
    this.#childIndex = -1;
    parent.#leaveTree();
  }
}
