import { now, type Run } from "../../protocol/call.js";
import type { Result } from "../../protocol/context.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson } from "../../protocol/json.js";
import type { Core } from "../core.js";
import type { RunOptions, Runs } from "../runs.js";
import { Definitions } from "./definition.js";
import { Journal, type JournalMode } from "./journal.js";
import { type Approval, approvalsOf, asRun, FORMAT, PAUSED, RUNS, type RunRecord, readAll } from "./records.js";
import { Retention } from "./retention.js";

export interface ResumeOptions extends Pick<RunOptions, "signal" | "timeout" | "onChunk" | "traceparent"> {
  /** Goes on even though the config or the code has changed. */
  force?: boolean;
}

interface ClaimOptions extends ResumeOptions {
  /** For the work queue: the record to keep in place of this end, if the run is to be tried again. */
  requeue?(result: Result, record: RunRecord): RunRecord | undefined;
}

/** Keeps the record of each run. Writing `running` into it, by compare-and-set, is what entitles a process to run it. */
export class Recorder {
  readonly definitions: Definitions;
  private readonly retention: Retention;
  /** The runs that this process is executing. */
  private readonly mine = new Set<string>();

  constructor(
    private readonly core: Core,
    private readonly runs: Runs,
  ) {
    this.definitions = new Definitions(core);
    this.retention = new Retention(core);
  }

  /** Runs it, unless its id has been seen before. */
  async start(run: Run, input: unknown, options: RunOptions): Promise<Result> {
    const record = this.draft(run, input, options);
    const [store, owner, definition] = await Promise.all([
      this.core.store(),
      this.runs.owners.join(),
      this.definitions.current(),
    ]);
    const claimed: RunRecord = { ...record, status: "running", attempts: 1, owner, definition };
    const result = await this.claim(claimed, 0, "new", options);
    if (result) return result;

    const stored = await store.get(RUNS, run.id);
    const earlier = stored && this.requireSame(asRun(stored), record);
    return earlier?.status === "failed" && earlier.result ? earlier.result : this.resume(run.id, options);
  }

  /** Records a run for some process to take up later. Gives the earlier record, if its id has one. */
  async enqueue(run: Run, input: unknown, options: RunOptions): Promise<RunRecord> {
    const record = this.draft(run, input, options);
    const isNew = (await (await this.core.store()).put(RUNS, run.id, record, { ifRevision: 0 })) !== null;
    return isNew ? record : this.requireSame((await this.read(run.id)).record, record);
  }

  /** Goes on with a run from its journal. Throws CONFLICT, marked retryable, while a live process has it. */
  async resume(id: string, options: ClaimOptions): Promise<Result> {
    const { record, revision } = await this.read(id);
    // The work queue never reopens a run that has ended, whatever the end.
    if (record.result && (record.status === "done" || options.requeue)) return record.result;
    const busy = new ConclaveError("CONFLICT", `run ${id} is already running`, { retryable: true });
    if (record.status === "running") throw busy;
    if (!options.force) await this.definitions.requireUnchanged(record);
    const claimed: RunRecord = {
      ...record,
      status: "running",
      attempts: record.attempts + 1,
      crashes: record.result ? 0 : record.crashes + Number(record.status === "interrupted"),
      owner: await this.runs.owners.join(),
      definition: await this.definitions.current(),
      result: undefined,
      endedAt: undefined,
    };
    const mode = record.status === "paused" ? "unpause" : record.attempts ? "resume" : "new";
    const result = await this.claim(claimed, revision, mode, options);
    if (!result) throw busy;
    return result;
  }

  async read(id: string): Promise<{ record: RunRecord; revision: number }> {
    const stored = await (await this.core.store()).get(RUNS, id);
    if (!stored) throw new ConclaveError("NOT_FOUND", `there is no recorded run "${id}"`);
    return { record: await this.current(asRun(stored)), revision: stored.revision };
  }

  /** The record, marked `interrupted` if whoever was running it no longer is. */
  async current(record: RunRecord): Promise<RunRecord> {
    if (record.status !== "running" || this.mine.has(record.id)) return record;
    const { owners } = this.runs;
    const isRunning = !owners.isSelf(record.owner) && (await owners.isAlive(record.owner ?? ""));
    return isRunning ? record : { ...record, status: "interrupted" };
  }

  async pendingApprovals(id: string): Promise<Approval[]> {
    return (await readAll<Approval>(await this.core.store(), approvalsOf(id))).filter(({ decision }) => !decision);
  }

  /** Ends a run that no process is running. Says whether the record was still as it had been read. */
  async conclude(record: RunRecord, revision: number, result: Result): Promise<boolean> {
    const code = result.ok ? undefined : result.error.code;
    const status = result.ok ? "done" : code === "PAUSED" ? "paused" : code === "CANCELLED" ? "cancelled" : "failed";
    const ended: RunRecord = { ...record, status, result, owner: undefined, endedAt: Math.ceil(now()) };
    const store = await this.core.store();
    if (status === "paused") await store.put(PAUSED, record.id, null);
    const isWritten = (await store.put(RUNS, record.id, ended, { ifRevision: revision })) !== null;
    const mayHavePaused = record.attempts > 1 || record.status === "paused";
    if (isWritten && mayHavePaused && status !== "paused") await store.delete(PAUSED, record.id);
    return isWritten;
  }

  /** Runs it, or gives undefined if somebody else has got there first. */
  private async claim(
    record: RunRecord,
    ifRevision: number,
    mode: JournalMode,
    options: ClaimOptions,
  ): Promise<Result | undefined> {
    const { id, agent, conversation, user, history, budget } = record;
    if (this.mine.has(id)) return undefined;
    this.mine.add(id);
    try {
      const revision = await (await this.core.store()).put(RUNS, id, record, { ifRevision });
      if (revision === null) return undefined;
      this.retention.sweepIfDue();
      const run: Run = { id, conversation, user, journal: new Journal(this.core, id, mode) };
      const result = await this.runs.launch(run, record.input, { ...options, agent, history, budget });
      if (!result.ok && result.error.code === "PAUSED") {
        result.details = { ...result.details, approvals: await this.pendingApprovals(id) };
      }
      const again = options.requeue?.(result, record);
      const store = await this.core.store();
      if (
        await (again ? store.put(RUNS, id, again, { ifRevision: revision }) : this.conclude(record, revision, result))
      )
        return result;
      throw new ConclaveError("CONFLICT", `run ${id} was taken over or deleted while it ran here`);
    } finally {
      this.mine.delete(id);
    }
  }

  private draft(
    { id, conversation, user }: Run,
    input: unknown,
    { agent = this.core.entry, history, budget }: RunOptions,
  ): RunRecord {
    return {
      ...{ format: FORMAT, id, status: "queued", agent, conversation, user, history, budget },
      input: copyJson(input, "INVALID_INPUT", this.core.limits.payload),
      attempts: 0,
      crashes: 0,
      startedAt: Math.floor(now()),
    };
  }

  private requireSame(earlier: RunRecord, record: RunRecord): RunRecord {
    const request = ({ agent, input, conversation, user, history }: RunRecord) =>
      JSON.stringify([agent, input, conversation, user, history]);
    if (request(earlier) === request(record)) return earlier;
    throw new ConclaveError("CONFLICT", `the run id "${record.id}" was already used for a different request`);
  }
}
