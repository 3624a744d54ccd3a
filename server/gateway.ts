import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Conclave, RunOptions, RunRecord } from "../index.js";
import { failure } from "../orchestrator/runs.js";
import type { Description, Result } from "../protocol/context.js";
import { ConclaveError, isRetryable } from "../protocol/errors.js";
import { didYouMean } from "../protocol/suggest.js";

export const VERSION: string = createRequire(import.meta.url)("../../package.json").version;
export const DEFAULT_MAX_RUNS = 2000;

/** A run that this server is working on. `result` never rejects. */
export type Ticket = { runId: string; result: Promise<Result>; cancel(): void };

/** What a client may choose. Budgets are the operator's alone. */
export type Order = Pick<
  RunOptions,
  "agent" | "runId" | "conversation" | "user" | "history" | "timeout" | "traceparent" | "onChunk"
>;

/** The one door for REST, OpenAI and MCP clients: it decides what they may reach, and how much runs at once. */
export class Gateway {
  isDraining = false;
  private readonly tickets = new Set<Ticket>();

  constructor(
    readonly app: Conclave,
    private readonly maxRuns = DEFAULT_MAX_RUNS,
  ) {
    for (const { name, kind, expose } of app.plugins()) {
      if (expose && kind !== "agent") app.log.warn(`"${name}" is not exposed: only what is under "agents" can be`);
    }
    if (this.agents().length === 0) {
      throw new ConclaveError("INVALID_CONFIG", 'nothing to serve: set "entry", or give an agent "expose: true"');
    }
  }

  get running(): number {
    return this.tickets.size;
  }

  /** The names that clients may call, the entry first. */
  agents(): string[] {
    const { app } = this;
    const marked = app.plugins().filter(({ name, expose }) => expose && name !== app.entry);
    return [app.entry, ...marked.map(({ name }) => name)].filter((name) => this.exposes(name));
  }

  /** One that cannot be reached just now is still listed, since that may have passed by the time it is called. */
  async describe(name: string): Promise<Description> {
    this.requireAgent(name);
    return this.app.describe(name).catch(() => ({ name, description: this.app.plugin(name)?.description }));
  }

  describeAll(): Promise<Description[]> {
    return Promise.all(this.agents().map((name) => this.describe(name)));
  }

  /** The run of an agent that is not exposed gets the same answer as one that does not exist. */
  async record(id: string): Promise<RunRecord> {
    const record = await this.find(id);
    if (record && this.exposes(record.agent)) return record;
    throw new ConclaveError("NOT_FOUND", `there is no recorded run "${id}"`);
  }

  async isRecorded(id: string): Promise<boolean> {
    return (await this.find(id)) !== undefined;
  }

  /** Throws if the run is refused. One that the client has named is recorded, so that a retry finds it. */
  start(input: unknown, order: Order): Ticket {
    const { app } = this;
    const { agent = app.entry, runId = randomUUID() } = order;
    this.requireAgent(agent);
    return this.admit(runId, async (signal) => {
      const options = { ...order, agent, runId, signal };
      if (order.runId === undefined) return app.run(input, options);
      const due = await this.retryableFailure(runId);
      // Only the same request gets the recorded failure back. Any other must not go on with that run.
      const result = await app.run(input, { ...options, record: true });
      return isDeepStrictEqual(result, due) ? app.runs.resume(runId, options) : result;
    });
  }

  /** Resolves once the run is recorded. With NATS a worker takes it; without, it runs here. */
  async queue(input: unknown, order: Order): Promise<string> {
    const { app } = this;
    const { agent = app.entry, runId = randomUUID() } = order;
    const options = { ...order, agent, runId };
    this.requireAgent(agent);
    this.requireRoom();
    if (app.cluster) return (await app.cluster.submit(input, options)).runId;
    return new Promise((accept, refuse) => {
      this.admit(runId, async (signal) => {
        const submitting = app.runs.submit(input, { ...options, signal });
        submitting.then(() => accept(runId), refuse);
        return (await submitting).result;
      });
    });
  }

  /** Gives `work` one of the server's places, or throws. */
  admit(runId: string, work: (signal: AbortSignal) => Promise<Result>): Ticket {
    this.requireRoom();
    const stop = new AbortController();
    // It starts a moment later, so that the caller has the ticket before the first chunk.
    const result = Promise.resolve(stop.signal)
      .then(work)
      .catch((error) => failure(runId, ConclaveError.from(error, "UNAVAILABLE")))
      .finally(() => this.tickets.delete(ticket));
    const ticket: Ticket = { runId, result, cancel: () => stop.abort() };
    this.tickets.add(ticket);
    return ticket;
  }

  async cancel(id: string): Promise<void> {
    const mine = [...this.tickets].filter(({ runId }) => runId === id);
    for (const ticket of mine) ticket.cancel();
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
    await Promise.all([...this.tickets].map(({ result }) => result));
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

  private requireRoom(): void {
    if (this.isDraining) throw new ConclaveError("UNAVAILABLE", "the server is shutting down");
    if (this.tickets.size < this.maxRuns) return;
    throw new ConclaveError("OVERLOADED", `${this.maxRuns} runs are under way, the most allowed (--max-runs)`);
  }

  /** A client that was told to try again must not get the recorded failure for ever. */
  private async retryableFailure(id: string): Promise<Result | undefined> {
    const { status, result } = (await this.find(id)) ?? {};
    return status === "failed" && result?.ok === false && isRetryable(result.error) ? result : undefined;
  }

  private find(id: string): Promise<RunRecord | undefined> {
    return this.app.runs.get(id).catch((error) => (error.code === "NOT_FOUND" ? undefined : Promise.reject(error)));
  }
}
