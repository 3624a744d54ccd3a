import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import type { Conclave, RunOptions, RunRecord } from "../index.js";
import { failure } from "../protocol/call/replies.js";
import { ConclaveError, isRetryable } from "../protocol/errors.js";
import type { Description, Result } from "../protocol/plugin/context.js";
import { didYouMean } from "../protocol/settings/suggest.js";
import { findRun, mayResume, rejoin, runOnce } from "./recorded.js";
import { type ActiveRun, type Client, noticeDisconnects, Repeats } from "./repeats.js";

export const VERSION: string = createRequire(import.meta.url)("../../package.json").version;
export const DEFAULT_MAX_RUNS = 2000;

const PAUSED_REPLY = "Your request is waiting for approval. There is no need to send it again.";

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
  "agent" | "runId" | "conversation" | "user" | "history" | "timeout" | "traceparent" | "onChunk"
>;

/**
 * Every protocol starts its runs here. The gateway decides which agents clients may call, how many runs may be active,
 * and which run a retry rejoins.
 */
export class Gateway {
  isDraining = false;
  private readonly activeRuns = new Set<ActiveRun>();
  private readonly repeats: Repeats;
  private readonly maxRuns: number;

  constructor(
    readonly app: Conclave,
    { maxRuns = DEFAULT_MAX_RUNS, reconnect }: GatewayOptions = {},
  ) {
    this.maxRuns = maxRuns;
    this.repeats = new Repeats(app, reconnect);
    for (const { name, kind, expose } of app.plugins()) {
      if (expose && kind !== "agent") app.log.warn(`"${name}" is not exposed: only what is under "agents" can be`);
    }
    if (this.agents().length === 0) {
      throw new ConclaveError("INVALID_CONFIG", 'nothing to serve: set "entry", or give an agent "expose: true"');
    }
  }

  get running(): number {
    return this.activeRuns.size;
  }

  /** The message that a user gets when their run pauses. */
  get pausedReply(): string {
    return this.app.pausedReply ?? PAUSED_REPLY;
  }

  /** The names that clients may call, the entry first. */
  agents(): string[] {
    const { app } = this;
    const marked = app.plugins().filter(({ name, expose }) => expose && name !== app.entry);
    return [app.entry, ...marked.map(({ name }) => name)].filter((name) => this.exposes(name));
  }

  /** An agent that is unreachable now is still listed, since it may have recovered by the time it is called. */
  async describe(name: string): Promise<Description> {
    this.requireAgent(name);
    return this.app.describe(name).catch(() => ({ name, description: this.app.plugin(name)?.description }));
  }

  describeAll(): Promise<Description[]> {
    return Promise.all(this.agents().map((name) => this.describe(name)));
  }

  /** The run of an agent that is not exposed gets the same answer as one that does not exist. */
  async record(id: string): Promise<RunRecord> {
    const record = await findRun(this.app, id);
    if (record && this.exposes(record.agent)) return record;
    throw new ConclaveError("NOT_FOUND", `there is no recorded run "${id}"`);
  }

  async isRecorded(id: string): Promise<boolean> {
    return (await findRun(this.app, id)) !== undefined;
  }

  /**
   * Starts a run, or rejoins the one that this request repeats; a rejoined run streams no chunks. Throws if the run is
   * refused. A run that the client has named is recorded.
   */
  async start(input: unknown, requested: ClientRunOptions, client: Client): Promise<ActiveRun> {
    const { app } = this;
    const { agent = app.entry, timeout } = requested;
    const arrived = Date.now();
    this.requireAgent(agent);
    this.requireOpen();
    return this.repeats.joinOrStart(input, { ...requested, agent }, client, (runId, isRepeat) => {
      const active = this.admit(runId, (signal) => {
        const left = timeout && Math.max(1, timeout - (Date.now() - arrived));
        const options = { ...requested, agent, runId, signal, timeout: left };
        if (requested.runId !== undefined) return runOnce(app, input, options);
        return isRepeat ? rejoin(app, input, { ...options, onChunk: undefined }) : app.run(input, options);
      });
      client.hold?.(active.result);
      return active;
    });
  }

  /** Whether sending a failed request again may help, and can repeat no effect. Only a named run would be resumed. */
  async mayRetry(result: Result, isNamed: boolean): Promise<boolean> {
    return isNamed ? mayResume(this.app, result) : !result.ok && isRetryable(result.error);
  }

  /** Resolves once the run is recorded. With NATS a worker takes it; without, it runs here. */
  async queue(input: unknown, requested: ClientRunOptions, client: Client): Promise<string> {
    const { app } = this;
    const { agent = app.entry, runId = randomUUID() } = requested;
    const options = { ...requested, agent, runId };
    this.requireAgent(agent);
    this.requireRoom();
    if (app.cluster) return (await app.cluster.submit(input, options)).runId;
    return new Promise((accept, refuse) => {
      const active = this.admit(runId, async (signal) => {
        const submitting = app.runs.submit(input, { ...options, signal });
        submitting.then(() => accept(runId), refuse);
        return (await submitting).result;
      });
      client.hold?.(active.result);
    });
  }

  /** Runs `work` as one of the server's active runs, or throws if the server cannot take another. */
  admit(runId: string, work: (signal: AbortSignal) => Promise<Result>): ActiveRun {
    this.requireRoom();
    const stop = new AbortController();
    // The work starts a moment later, so that the caller has its handle before the first chunk.
    const result = setImmediate(stop.signal)
      .then(work)
      .catch((error) => failure(runId, ConclaveError.from(error, "UNAVAILABLE")))
      .finally(() => this.activeRuns.delete(active));
    const active: ActiveRun = { runId, result, cancel: () => stop.abort() };
    this.activeRuns.add(active);
    return active;
  }

  async cancel(id: string): Promise<void> {
    const mine = [...this.activeRuns].filter(({ runId }) => runId === id);
    for (const active of mine) active.cancel();
    const results = await Promise.all(mine.map(({ result }) => result));
    if (results.some((result) => !result.ok && result.error.code === "CANCELLED")) return;
    const { status } = await this.record(id);
    if (status === "cancelled" || (await this.app.runs.cancel(id))) return;
    const why = status === "running" ? "is running in another process" : `has already ended: it is ${status}`;
    throw new ConclaveError("CONFLICT", `run ${id} ${why}`);
  }

  /** Refuses new runs, closes the app, and lets the answers of the last runs be written. */
  async drain(): Promise<void> {
    this.isDraining = true;
    await this.app.close();
    await Promise.all([...this.activeRuns].map(({ result }) => result));
    await noticeDisconnects();
    await setImmediate();
  }

  private exposes(name: string): boolean {
    const plugin = this.app.plugin(name);
    if (!plugin || plugin.state === "disabled") return false;
    return name === this.app.entry || (plugin.expose && plugin.kind === "agent");
  }

  private requireAgent(name: string): void {
    if (this.exposes(name)) return;
    throw new ConclaveError("NOT_FOUND", `there is no exposed agent "${name}"${didYouMean(name, this.agents())}`);
  }

  private requireOpen(): void {
    if (this.isDraining) throw new ConclaveError("UNAVAILABLE", "the server is shutting down");
  }

  private requireRoom(): void {
    this.requireOpen();
    if (this.activeRuns.size < this.maxRuns) return;
    throw new ConclaveError("OVERLOADED", `${this.maxRuns} runs are under way, the most allowed (--max-runs)`);
  }
}
