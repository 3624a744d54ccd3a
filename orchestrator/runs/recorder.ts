import { CUT_OFF_BY_RELOAD } from "../../protocol/call/cancellation.js";
import { now } from "../../protocol/call/clock.js";
import type { Run } from "../../protocol/call/run.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Result } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Attempts } from "./attempts.js";
import type { Definitions } from "./definitions.js";
import type { DeskFinder } from "./desks.js";
import type { Drafts } from "./drafts.js";
import type { LaunchOptions, ResumeOptions, StartOptions, Supervision } from "./options.js";
import type { Owners } from "./owners.js";
import type { RecordingOptions } from "./recording/stored-recording.js";
import { answersTo, asRun, indexesOf, PAUSED, RUNS, type RunRecord, type StoredRun } from "./records.js";
import { deleteRun, type Retention } from "./retention.js";
import type { RunIndex } from "./run-index.js";
import { markUnfinished } from "./unfinished/marks.js";
import { type Ledger, runOf } from "./waits/ledger.js";
import { adopt } from "./waits/migration.js";
import { unstampApproved } from "./waits/stamps.js";

export interface ClaimOptions extends ResumeOptions, Partial<Omit<Supervision, "signal">> {
  /** It follows a rejection, which no change of definition may stand in the way of. */
  isRejecting?: boolean;
  /** A run that has ended, or has paused and has had no wait end since, gives its Result and does not run. */
  onlyWithNews?: boolean;
  /** No client will ask for the run again, so if this process cannot finish it, it is queued for another. */
  isUnattended?: boolean;
  /**
   * For the work queue: the record to keep in place of this end, if the run is to be tried again. `error` says
   * whether resuming is safe, while the Result speaks of a new run.
   */
  requeue?(result: Result, record: RunRecord, error: ConclaveError | undefined): RunRecord | undefined;
}

export interface RecorderDeps {
  store(): Promise<Store>;
  owners: Owners;
  definitions: Definitions;
  index: RunIndex;
  retention: Retention;
  drafts: Drafts;
  attempts: Attempts;
  ledger: Ledger;
  deskFor: DeskFinder;
  isClosed(): boolean;
}

/** Keeps the record of each run. Writing `running` into it, by compare-and-set, is what entitles a process to run it. */
export class Recorder {
  /** The runs that this process is executing. */
  private readonly mine = new Set<string>();

  constructor(private readonly deps: RecorderDeps) {}

  /** Runs it, unless its id has been seen before. */
  async start(run: Run, input: unknown, options: LaunchOptions): Promise<Result> {
    const record = await this.deps.drafts.make(run, input, options);
    const owner = await this.deps.owners.join();
    const definition = await this.deps.definitions.current();
    const claimed: RunRecord = { ...record, status: "running", attempts: 1, owner, definition };
    const result = await this.claim(claimed, 0, { mode: "new" }, options);
    if (result) return result;

    const stored = await (await this.deps.store()).get(RUNS, run.id);
    const earlier = stored && (await this.deps.drafts.requireSame(asRun(stored), record));
    return earlier?.status === "failed" && earlier.result ? earlier.result : this.resume(run.id, options);
  }

  /** Records a run for some process to take up later. Gives the earlier record, if its id has one. */
  async enqueue(run: Run, input: unknown, options: StartOptions): Promise<RunRecord> {
    const record = await this.deps.drafts.make(run, input, options);
    const isNew = (await this.save(record, 0)) !== null;
    return isNew ? record : this.deps.drafts.requireSame((await this.read(run.id)).record, record);
  }

  /** Records a message that answers a question. Says whether its id was free. */
  async noteAnswer(
    run: Run,
    input: unknown,
    options: StartOptions,
    answers: NonNullable<RunRecord["answers"]>,
  ): Promise<boolean> {
    const draft = await this.deps.drafts.make(run, input, options);
    await (await this.deps.store()).put(answersTo(runOf(answers.id)), run.id, null);
    const usage = { inputTokens: 0, outputTokens: 0 };
    const result: Result = { runId: run.id, ok: true, output: null, details: { answers: answers.id }, usage };
    return (await this.save({ ...draft, status: "done", answers, result, endedAt: draft.startedAt + 1 }, 0)) !== null;
  }

  /** Goes on with a run from its journal. Throws CONFLICT, marked retryable, while a live process has it. */
  async resume(id: string, options: ClaimOptions): Promise<Result> {
    const { record, revision } = await this.read(id);
    // The work queue never reopens a run that has ended, whatever the end.
    if (record.result && (record.status === "done" || options.requeue)) return record.result;
    if (record.result && options.onlyWithNews && !(await this.hasNews(record))) return record.result;
    const busy = new ConclaveError("CONFLICT", `run ${id} is already running`, { retryable: true });
    if (record.status === "running") throw busy;
    if (record.attempts && record.decided === undefined) await adopt(this.deps.ledger, record);
    const onStray = options.force ? undefined : await this.deps.attempts.checkDefinition(record, options.isRejecting);
    const isForced = options.force && (await this.deps.definitions.changedSince(record)).length > 0;
    if (options.force) await unstampApproved(this.deps.ledger, id);
    const claimed: RunRecord = {
      ...record,
      status: "running",
      attempts: record.attempts + 1,
      crashes: record.result ? 0 : record.crashes + Number(record.status === "interrupted"),
      owner: await this.deps.owners.join(),
      definition: onStray ? record.definition : await this.deps.definitions.current(),
      wasForced: isForced || record.wasForced,
      ...(await this.deps.attempts.timeAtRest(record)),
      // A queued message goes to whoever has the conversation when its turn comes.
      desk: record.attempts ? record.desk : await this.deps.deskFor(record, record.agent),
      result: undefined,
      endedAt: undefined,
    };
    const result = await this.claim(claimed, revision, { mode: record.attempts ? "resume" : "new", onStray }, options);
    if (!result) throw busy;
    return result;
  }

  async read(id: string): Promise<{ record: RunRecord; revision: number }> {
    const found = await this.find(id);
    if (!found) throw new ConclaveError("NOT_FOUND", `there is no recorded run "${id}"`);
    return found;
  }

  async find(id: string): Promise<{ record: RunRecord; revision: number } | undefined> {
    const stored = await (await this.deps.store()).get(RUNS, id);
    return stored ? { record: await this.current(asRun(stored)), revision: stored.revision } : undefined;
  }

  /** The record, marked `interrupted` if whoever was running it no longer is. */
  async current(record: RunRecord): Promise<RunRecord> {
    if (record.status !== "running" || this.mine.has(record.id)) return record;
    const { owners } = this.deps;
    const isRunning = !owners.isSelf(record.owner) && (await owners.isAlive(record.owner ?? ""));
    return isRunning ? record : { ...record, status: "interrupted" };
  }

  /** Whether the run has paused, and one of its waits has ended since that attempt began. */
  async hasNews({ id, status, decided = 0 }: RunRecord): Promise<boolean> {
    return (
      status === "paused" && (await this.deps.ledger.ofRun(id)).filter(({ decision }) => decision).length > decided
    );
  }

  /** The record to keep if the run ended only because this process closed, reloaded or was taken for dead. */
  ifCutOff(result: Result, record: RunRecord): RunRecord | undefined {
    if (result.ok || result.error.code !== "CANCELLED") return undefined;
    const { isClosed, owners } = this.deps;
    const isCutOff = isClosed() || !owners.isSelf(record.owner) || result.error.message === CUT_OFF_BY_RELOAD;
    return isCutOff ? { ...record, status: "queued", owner: undefined } : undefined;
  }

  /** Ends a run that no process is running. Says whether the record was still as it had been read. */
  async conclude(record: RunRecord, revision: number, result: Result): Promise<boolean> {
    const code = result.ok ? undefined : result.error.code;
    const status = result.ok ? "done" : code === "PAUSED" ? "paused" : code === "CANCELLED" ? "cancelled" : "failed";
    const shown = status === "paused" ? record.shown : undefined;
    const ended: RunRecord = { ...record, status, result, shown, owner: undefined, endedAt: Math.ceil(now()) };
    const store = await this.deps.store();
    if (status === "paused") await store.put(PAUSED, record.id, null);
    else if (!result.ok) await markUnfinished(store, record);
    const isWritten = (await store.put(RUNS, record.id, ended, { ifRevision: revision })) !== null;
    const mayHavePaused = record.attempts > 1 || record.status === "paused";
    if (isWritten && mayHavePaused && status !== "paused") await store.delete(PAUSED, record.id);
    if (isWritten && !result.ok && status !== "paused") await this.deps.ledger.withdrawAll(record.id);
    return isWritten;
  }

  /** A new record is listed under its user and its conversation, in the same commit where the store has them. */
  private async save(record: RunRecord, ifRevision: number): Promise<number | null> {
    const store = await this.deps.store();
    // A repeated request must not move its run's listing, since readers take that order for the order of starting.
    const listings = ifRevision
      ? []
      : indexesOf(record).map((index) => store.put(index, record.id, null, { ifRevision }));
    const saving = store.put(RUNS, record.id, record, { ifRevision });
    return listings.length ? (await Promise.all([saving, ...listings]))[0] : await saving;
  }

  /** Runs it, or gives undefined if somebody else has got there first. */
  private async claim(
    record: RunRecord,
    ifRevision: number,
    how: RecordingOptions,
    options: ClaimOptions,
  ): Promise<Result | undefined> {
    const { id } = record;
    if (this.mine.has(id)) return undefined;
    this.mine.add(id);
    try {
      const revision = await this.save(record, ifRevision);
      if (revision === null) return undefined;
      this.deps.retention.sweepIfDue();
      this.deps.index.noteRun();
      const { result, error, shown, decided, last } = await this.deps.attempts.perform(record, how, options);
      const again = options.isUnattended ? this.ifCutOff(result, record) : options.requeue?.(result, record, error);
      if (again) await markUnfinished(await this.deps.store(), record);
      const ended: StoredRun = { ...record, shown, decided, lastStep: last?.step };
      let isStored = false;
      try {
        isStored = again ? (await this.save(again, revision)) !== null : await this.conclude(ended, revision, result);
      } finally {
        // Whoever goes on with the run must still find the step that its record was to hold.
        if (last && !isStored) await last.write();
      }
      if (isStored) return result;
      // Another process may have forgotten it, and then the steps that were written since must go too.
      const store = await this.deps.store();
      if (!(await store.get(RUNS, id))) await deleteRun(store, record);
      throw new ConclaveError("CONFLICT", `run ${id} was taken over or deleted while it ran here`);
    } catch (error) {
      this.deps.owners.releaseLater(() => this.disown(id));
      throw error;
    } finally {
      this.mine.delete(id);
    }
  }

  /** Lets other processes see that a run whose end could not be stored is interrupted. */
  private async disown(id: string): Promise<void> {
    const found = await this.find(id);
    if (found?.record.status !== "interrupted" || !this.deps.owners.isSelf(found.record.owner)) return;
    await markUnfinished(await this.deps.store(), found.record);
    await this.save({ ...found.record, status: "running", owner: undefined }, found.revision);
  }
}
