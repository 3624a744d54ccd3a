import { setMaxListeners } from "node:events";
import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import type { Conclave, ConversationId, RunOptions, RunRecord } from "../index.js";
import { isOpen } from "../orchestrator/runs/records.js";
import { requireStoppable } from "../orchestrator/runs/waits/approved-calls.js";
import { newRunId } from "../protocol/call/run-id.js";
import { ConclaveError, isRetryable } from "../protocol/errors.js";
import type { Description, Result } from "../protocol/plugin/context.js";
import { holdsStep } from "../protocol/plugin/steps.js";
import { needsApproval, questionReply } from "../protocol/plugin/waits.js";
import { didYouMean } from "../protocol/settings/suggest.js";
import { afterPoll } from "../protocol/util/turns.js";
import { ActiveRuns, type RunIdentity, type Work } from "./active-runs.js";
import { type Caller, forbidden, hasRole, mayRead, nameOf, requireRole, runIdFor } from "./identity/caller.js";
import { DailyBudget } from "./identity/daily-budget.js";
import { Limits } from "./identity/limits.js";
import { visibleChunks, visibleResult, visibleRun } from "./identity/visible.js";
import { askingRun, findRun, mayResume, rejoin, runOnce } from "./recorded.js";
import { type ActiveRun, type Client, Repeats } from "./repeats.js";

export const VERSION: string = createRequire(import.meta.url)("../../package.json").version;
export const DEFAULT_MAX_RUNS = 2000;

const APPROVAL_REPLY = "Your request is waiting for approval. There is no need to send it again.";
const WAITING_REPLY = "Your request is in hand. There is no need to send it again.";

export interface GatewayOptions {
  /** How many runs may be under way at once. By default, 2,000. */
  maxRuns?: number;
  /**
   * Milliseconds that a run continues after its client has left, so that a repeated request can rejoin it. By default,
   * 30,000.
   */
  reconnect?: number;
}

/** The run options that a client may set. Only the operator sets budgets. */
export type ClientRunOptions = Pick<
  RunOptions,
  "agent" | "runId" | "conversation" | "user" | "history" | "hasSeen" | "timeout" | "traceparent" | "onChunk"
> & {
  /** A person has asked to try again, so a failed run of this `runId` is resumed whatever its error. */
  isTriedAgain?: boolean;
};

/**
 * Every protocol starts its runs here. The gateway decides which agents clients may call, whose a run is, what its
 * caller is shown, how many runs may be active, and which run a retry rejoins.
 */
export class Gateway {
  readonly limits: Limits;
  private readonly budget: DailyBudget;
  private readonly draining = new AbortController();
  private readonly activeRuns = new ActiveRuns();
  private readonly repeats: Repeats;
  private readonly maxRuns: number;

  constructor(
    readonly app: Conclave,
    { maxRuns = DEFAULT_MAX_RUNS, reconnect }: GatewayOptions = {},
  ) {
    this.maxRuns = maxRuns;
    this.limits = new Limits(app);
    this.budget = new DailyBudget(app);
    setMaxListeners(0, this.closing);
    this.repeats = new Repeats(app, this.closing, reconnect);
    for (const { name, kind, expose } of app.plugins()) {
      if (expose && kind !== "agent") app.log.warn(`"${name}" is not exposed: only what is under "agents" can be`);
    }
    if (this.agents().length === 0) {
      throw new ConclaveError("INVALID_CONFIG", 'nothing to serve: set "entry", or give an agent "expose: true"');
    }
  }

  /** Aborts when the server starts to shut down. */
  get closing(): AbortSignal {
    return this.draining.signal;
  }

  get running(): number {
    return this.activeRuns.size;
  }

  /** The message that a user gets when their run pauses. */
  pausedReply(result: Result): string {
    return questionReply(result) ?? this.waitingReply(needsApproval(result));
  }

  /** The same, for a run that has no question for the user. */
  waitingReply(isForApproval: boolean): string {
    return this.app.pausedReply ?? (isForApproval ? APPROVAL_REPLY : WAITING_REPLY);
  }

  /** The names that clients may call, the entry first. */
  agents(): string[] {
    const { app } = this;
    const marked = app.plugins().filter(({ name, expose }) => expose && name !== app.entry);
    return [app.entry, ...marked.map(({ name }) => name)].filter((name) => app.exposes(name));
  }

  /** An agent that is unreachable now is still listed, since it may have recovered by the time it is called. */
  async describe(name: string): Promise<Description> {
    this.requireAgent(name);
    return this.app.describe(name).catch(() => ({ name, description: this.app.plugin(name)?.description }));
  }

  describeAll(): Promise<Description[]> {
    return Promise.all(this.agents().map((name) => this.describe(name)));
  }

  /**
   * Reads a run by its id, or by the caller's key for it. Another customer's run, or that of an agent that is not
   * exposed, gets the same answer as one that does not exist.
   */
  async record(id: string, caller: Caller): Promise<RunRecord> {
    for (const each of new Set([id, runIdFor(caller, id)])) {
      const record = await findRun(this.app, each);
      if (record && mayRead(caller, record) && this.app.exposes(record.agent)) return record;
    }
    throw new ConclaveError("NOT_FOUND", `there is no recorded run "${id}"`);
  }

  /** Like `record`, but a message that answered a question stands for the run that asked. */
  async run(id: string, caller: Caller): Promise<RunRecord> {
    const record = await this.record(id, caller);
    const asking = await askingRun(this.app, record);
    // A deleted run's id may have been taken by somebody else.
    return asking.user === record.user && asking.agent === record.agent ? asking : record;
  }

  async isRecorded(key: string, caller: Caller): Promise<boolean> {
    return (await findRun(this.app, runIdFor(caller, key))) !== undefined;
  }

  /** The name under which a member of staff decides something about a run. Nobody decides about their own. */
  decider(owner: { user?: string }, caller: Caller): string {
    requireRole(caller, "staff");
    if (caller.user === undefined || caller.user !== owner.user) return nameOf(caller);
    throw forbidden("somebody else must decide about your own request");
  }

  /**
   * Starts a run, or rejoins the one that this request repeats; a rejoined run streams no chunks. Throws if the run is
   * refused. A run that the client has named is recorded. Its chunks and Result hold only what the caller may see.
   */
  async start(input: unknown, requested: ClientRunOptions, client: Client): Promise<ActiveRun> {
    const { app } = this;
    const { caller } = client;
    const arrived = Date.now();
    this.requireOpen();
    const settings = await this.optionsFor(input, requested, caller);
    const { user, conversation, timeout } = settings;
    const joined = await this.repeats.joinOrStart(input, settings, client, (runId, isRepeat) => {
      const active = this.launch({ id: runId, user, conversation }, caller, (signal) => {
        const left = timeout && Math.max(1, timeout - (Date.now() - arrived));
        const options = { ...settings, runId, signal, timeout: left };
        if (requested.runId === undefined && !isRepeat) return app.run(input, options);
        const named = { ...options, sender: nameOf(caller), closing: this.closing };
        if (isRepeat) return rejoin(app, input, { ...named, onChunk: undefined });
        return runOnce(app, input, named, requested.isTriedAgain);
      });
      client.hold?.(active.result);
      return active;
    });
    return visibleRun(caller, joined);
  }

  /** Whether sending a failed request again may help, and can repeat no effect. Only a named run would be resumed. */
  async mayRetry(result: Result, isNamed: boolean): Promise<boolean> {
    return isNamed ? mayResume(this.app, result) : !result.ok && isRetryable(result.error);
  }

  /** Resolves once the run is recorded. With NATS a worker takes it; without, it runs here. */
  async queue(input: unknown, requested: ClientRunOptions, client: Client): Promise<string> {
    const { app } = this;
    const settings = await this.optionsFor(input, requested, client.caller);
    const { runId = newRunId(), user, conversation } = settings;
    const options = { ...settings, runId };
    if (app.cluster) {
      this.requireRoom();
      const release = this.limits.holdRun(client.caller);
      const submitting = app.cluster.submit(input, options);
      if (release) void submitting.then(({ result }) => result({ signal: this.closing })).then(release, release);
      return (await submitting).runId;
    }
    return new Promise((accept, refuse) => {
      const active = this.launch({ id: runId, user, conversation }, client.caller, async (signal) => {
        const submitting = app.runs.submit(input, { ...options, signal });
        submitting.then(() => accept(runId), refuse);
        return (await submitting).result;
      });
      client.hold?.(active.result);
    });
  }

  /**
   * Goes on with a recorded run, as one of the server's active runs, or throws if it cannot take another. The Result
   * holds only what the caller may see; pass `work` an `onChunk` from `visibleChunks`.
   */
  admit(run: RunIdentity, caller: Caller, work: Work): ActiveRun {
    return visibleRun(caller, this.launch(run, caller, work));
  }

  /** Like `admit`, for a request that has waited for its user's answer. If its client leaves, a repeat finds the run. */
  goOn(input: unknown, requested: ClientRunOptions, client: Client, run: RunRecord, work: Work): Promise<Result> {
    const { caller } = client;
    const settings = { ...requested, user: run.user };
    const result = this.repeats.goOn(input, settings, client, run, () => this.launch(run, caller, work));
    return result.then((each) => visibleResult(caller, each));
  }

  /** Throws if a customer's daily budget is spent. Each run that they left stopped still has the budget that it began with. */
  async requireBudget(caller: Caller): Promise<void> {
    if (caller.user !== undefined && this.budget.appliesTo(caller)) await this.budget.remaining(caller.user);
  }

  /** Cancels a run by its id, or by the caller's key for it, and gives the id. */
  async cancel(named: string, caller: Caller): Promise<string> {
    const ids = [named, runIdFor(caller, named)];
    const found = this.run(named, caller);
    const record = await found.catch(() => undefined);
    // A refund that is cut off may have been paid, and its approver would take it for unpaid.
    if (!hasRole(caller, "staff") && record && isOpen(record) && record.status !== "paused") {
      await requireStoppable(await this.app.store(), record);
    }
    // The record comes first, since it must say who cancelled before the customer can repeat the request.
    const viaRecord = found.then(async ({ id, status }) => {
      if ((await this.app.runs.cancel(id, { by: nameOf(caller) })) || status === "cancelled") return id;
      const why = status === "running" ? "is running in another process" : `has already ended: it is ${status}`;
      throw new ConclaveError("CONFLICT", `run ${id} ${why}`);
    });
    await viaRecord.catch(() => {});
    // A run that is not recorded, or not yet, is known only here.
    const results = await this.activeRuns.stop((run) => ids.includes(run.id) && mayRead(caller, run));
    return results.find((result) => !result.ok && result.error.code === "CANCELLED")?.runId ?? viaRecord;
  }

  async deleteConversation(id: ConversationId): Promise<void> {
    await this.activeRuns.stop(({ user, conversation }) => user === id.user && conversation === id.conversation);
    await this.budget.carryOver(id);
    await this.app.conversations.delete(id);
  }

  /** Refuses new runs, closes the app, and lets the answers of the last runs be written. */
  async drain(): Promise<void> {
    this.draining.abort();
    await this.app.close();
    await this.activeRuns.settled();
    await afterPoll();
    await setImmediate();
  }

  /** A verified caller's run is their own, whatever the request says. */
  private async optionsFor(input: unknown, requested: ClientRunOptions, caller: Caller): Promise<RunOptions> {
    const { agent = this.app.entry, runId: key, onChunk } = requested;
    const { user, claims } = caller;
    requireRole(caller, holdsStep(input) ? "staff" : "customer");
    this.requireAgent(agent);
    if (user === undefined) return { ...requested, agent };
    const runId = key === undefined ? undefined : runIdFor(caller, key);
    const options = { ...requested, agent, user, claims, runId, onChunk: visibleChunks(caller, onChunk) };
    if (!this.budget.appliesTo(caller)) return options;
    const earlier = runId === undefined ? undefined : await findRun(this.app, runId);
    if (!earlier) return { ...options, record: true, budget: await this.budget.remaining(user) };
    // A repeated request keeps the budget that its run began with.
    if (earlier.status === "cancelled") await this.requireBudget(caller);
    return options;
  }

  private launch(run: RunIdentity, caller: Caller, work: Work): ActiveRun {
    this.requireRoom();
    return this.activeRuns.launch(run, work, this.limits.holdRun(caller));
  }

  private requireAgent(name: string): void {
    if (this.app.exposes(name)) return;
    throw new ConclaveError("NOT_FOUND", `there is no exposed agent "${name}"${didYouMean(name, this.agents())}`);
  }

  private requireOpen(): void {
    if (this.closing.aborted) throw new ConclaveError("UNAVAILABLE", "the server is shutting down");
  }

  private requireRoom(): void {
    this.requireOpen();
    if (this.activeRuns.size < this.maxRuns) return;
    throw new ConclaveError("OVERLOADED", `${this.maxRuns} runs are under way, the most allowed (--max-runs)`);
  }
}
