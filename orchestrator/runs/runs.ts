import { randomUUID } from "node:crypto";
import { Call, now, type Run } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Budget, Chunk, Result, Utterance } from "../../protocol/plugin/context.js";
import { LONGEST_TIMER } from "../../protocol/settings/schemas.js";
import { whenAborted } from "../../protocol/util/signals.js";
import type { Core } from "../core.js";
import { Owners } from "./owners.js";
import { Recorder } from "./recorder.js";
import { Turns } from "./turns.js";

const MAX_ID_LENGTH = 512;
/** Milliseconds past its deadline in which a run that has not begun may still end with a more exact error. */
const GRACE = 50;

export interface RunOptions {
  /** By default, the config's `entry`. */
  agent?: string;
  /** Runs that share one see its history, and take turns. */
  conversation?: string;
  user?: string;
  /** Earlier messages, used in place of the stored conversation. */
  history?: Utterance[];
  signal?: AbortSignal;
  /** When runs are recorded, an id that has run before gives that run's Result, or continues it. */
  runId?: string;
  /** Milliseconds. */
  timeout?: number;
  budget?: Budget;
  /** Overrides the config's `record` for this run. */
  record?: boolean;
  /** A W3C `traceparent` for the run's spans to continue. */
  traceparent?: string;
  onChunk?: (chunk: Chunk) => void | Promise<void>;
}

/** What bounds a run that `supervise` has taken on. */
export interface Supervision {
  signal: AbortSignal;
  /** Milliseconds since the epoch, or Infinity. */
  deadline: number;
  /** To be called when the first call is made, which from then on enforces both. */
  onLaunch(): void;
}

export type LaunchOptions = Omit<RunOptions, "signal"> & Partial<Supervision>;

/** Starts runs. One that has no conversation and no record goes straight to dispatch. */
export class Runs {
  readonly owners: Owners;
  readonly recorder: Recorder;
  private readonly turns: Turns;
  /** Work that may be between calls: waiting for its turn, or writing its record. */
  private readonly pending = new Set<Promise<unknown>>();
  private readonly stops = new Set<{ run: Run; stop: AbortController; ended?: Promise<Result> }>();

  constructor(private readonly core: Core) {
    this.owners = new Owners(core, (reason) => this.stopAll(reason));
    this.turns = new Turns(core, this.owners);
    this.recorder = new Recorder(core, this);
  }

  start(input: unknown, options: RunOptions): Promise<Result> {
    const { runId = newId(), conversation, user } = options;
    const run: Run = { id: runId, conversation, user };
    const refusal = this.refusal(run, options);
    if (refusal) return Promise.resolve(failure(runId, refusal));
    if (options.record ?? this.core.records) {
      return this.supervise(run, options, (bounds) => this.recorder.start(run, input, { ...options, ...bounds }));
    }
    if (conversation === undefined) return this.launch(run, input, options);
    return this.supervise(run, options, (bounds) => this.launch(run, input, { ...options, ...bounds }));
  }

  /** Makes a run's first call. */
  launch(run: Run, input: unknown, options: LaunchOptions): Promise<Result> {
    const { core } = this;
    const agent = options.agent ?? core.entry;
    return new Promise((resolve) => {
      const call = new Call(run, undefined, "", agent, () => {
        const result = call.result();
        if (core.events.has("reply.ready")) core.events.announce("reply.ready", () => ({ agent, ...result }), run);
        resolve(result);
      });
      call.history = options.history;
      call.budget = options.budget ?? core.plan.config.budget;
      call.traceparent = options.traceparent;
      call.sink = options.onChunk;
      if (options.timeout !== undefined) call.limit(options.timeout);
      if (options.deadline !== undefined) call.deadline = Math.min(call.deadline, options.deadline);
      options.onLaunch?.();
      if (options.signal) call.follow(options.signal);
      if (core.events.has("message.received")) {
        core.events.announce("message.received", () => ({ agent, runId: run.id, input: input as Json }), run);
      }
      core.dispatcher.send(call, input);
    });
  }

  /** Runs `work` in the conversation's turn, where `cancel` and `close` can reach it. A throw becomes a Result. */
  supervise(run: Run, options: RunOptions, work: (bounds: Supervision) => Promise<Result>): Promise<Result> {
    const stop = new AbortController();
    const entry = { run, stop, ended: undefined as Promise<Result> | undefined };
    const { signal, timeout } = options;
    const unfollow = signal && whenAborted(signal, () => stop.abort(signal.reason));
    const deadline = now() + (timeout ?? Number.POSITIVE_INFINITY);
    let timer: NodeJS.Timeout | undefined;
    const onLaunch = () => clearTimeout(timer);
    const begin = () => work({ signal: stop.signal, deadline, onLaunch });
    const perform = async () => {
      try {
        if (this.core.isClosed) throw closed();
        return await (run.conversation === undefined ? begin() : this.turns.take(run, stop.signal, deadline, begin));
      } catch (error) {
        const { code, message, retryable } = ConclaveError.from(error, "UNAVAILABLE");
        return failure(run.id, new ConclaveError(code, this.core.secrets.redact(message), { retryable }));
      } finally {
        this.stops.delete(entry);
        clearTimeout(timer);
        unfollow?.();
      }
    };
    this.stops.add(entry);
    // A store that is locked must not hold the caller. The work goes on, only to record that its time had run out.
    const late = new Promise<Result>((resolve) => {
      const message = `the run could not begin within ${timeout} ms, as the store did not answer`;
      const giveUp = () => resolve(failure(run.id, new ConclaveError("TIMEOUT", message)));
      if (timeout !== undefined && timeout < LONGEST_TIMER - GRACE) timer = setTimeout(giveUp, timeout + GRACE);
    });
    entry.ended = this.track(perform());
    return timeout === undefined ? entry.ended : Promise.race([entry.ended, late]);
  }

  /** Makes `close` wait for `work`. */
  track<T>(work: Promise<T>): Promise<T> {
    const forget = () => this.pending.delete(work);
    this.pending.add(work);
    work.then(forget, forget);
    return work;
  }

  /** Cancels the chosen runs that are under way in this process, waits for their end, and says whether there were any. */
  async cancel(isChosen: (run: Run) => boolean): Promise<boolean> {
    const stops = [...this.stops].filter(({ run }) => isChosen(run));
    const calls = this.core.dispatcher.inFlight.calls.filter(({ run }) => isChosen(run));
    for (const { stop } of stops) stop.abort();
    for (const call of calls) call.abort(new ConclaveError("CANCELLED", "the run was cancelled"));
    await Promise.all(stops.map(({ ended }) => ended));
    return stops.length + calls.length > 0;
  }

  /** Waits for what is under way, and cancels what is left after `limit` milliseconds. */
  async drain(limit: number): Promise<void> {
    const { inFlight } = this.core.dispatcher;
    const reason = new ConclaveError("CANCELLED", "the orchestrator closed before this call finished");
    const cutOff = () => {
      this.stopAll(reason);
      for (const call of inFlight.calls) call.abort(reason);
      // Again soon: a plugin's timer may still be starting calls.
      timer = setTimeout(cutOff, 10);
    };
    let timer = setTimeout(cutOff, limit);
    do await Promise.allSettled([...this.pending, inFlight.idle()]);
    while (this.pending.size);
    clearTimeout(timer);
  }

  private stopAll(reason: ConclaveError): void {
    for (const { stop } of this.stops) stop.abort(reason);
  }

  refusal({ id, conversation, user }: Run, { timeout = 0, runId }: RunOptions = {}): ConclaveError | undefined {
    if (this.core.isClosed) return closed();
    if (typeof timeout !== "number" || !(timeout >= 0)) {
      return new ConclaveError("INVALID_INPUT", "timeout must be a number of milliseconds");
    }
    // A client resolves these as steps in a path, so no URL could name the run.
    if (runId === "." || runId === "..") return new ConclaveError("INVALID_INPUT", 'runId must not be "." or ".."');
    const faulty = !isId(id) ? "runId" : !isId(conversation) ? "conversation" : !isId(user) ? "user" : undefined;
    return faulty && new ConclaveError("INVALID_INPUT", `${faulty} must be text of 1 to ${MAX_ID_LENGTH} characters`);
  }
}

/** Node builds a UUID from pieces, which take ten times the memory of its text until something joins them. */
function newId(): string {
  return randomUUID().toLowerCase();
}

function isId(id: unknown): boolean {
  return id === undefined || (typeof id === "string" && id.length > 0 && id.length <= MAX_ID_LENGTH);
}

function closed(): ConclaveError {
  return new ConclaveError("UNAVAILABLE", "the orchestrator is closed");
}

export function failure(runId: string, error: ConclaveError): Result {
  return { runId, ok: false, error: error.toJSON(), details: {}, usage: { inputTokens: 0, outputTokens: 0 } };
}
