import { now } from "../../protocol/call/clock.js";
import type { Run } from "../../protocol/call/run.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson } from "../../protocol/json.js";
import type { Result, Utterance } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Step } from "../../protocol/wire/step.js";
import { recordRun } from "../dispatch/journal/journal.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import { changeError, type Definitions } from "./definitions.js";
import type { DeskFinder } from "./desks.js";
import type { Launcher } from "./launcher.js";
import type { Mask } from "./mask.js";
import type { LaunchOptions, ResumeOptions, RunOptions, Supervision } from "./options.js";
import type { Owners } from "./owners.js";
import type { NewRecording, RecordingOptions } from "./recording/stored-recording.js";
import { asRun, FORMAT, indexesOf, PAUSED, RUNS, type RunRecord, stepsOf } from "./records.js";
import { deleteRun, type Retention } from "./retention.js";
import type { RunIndex } from "./run-index.js";
import { StreamHistory } from "./stream-history.js";
import type { Ledger } from "./waits/ledger.js";
import { adopt } from "./waits/migration.js";
import { pendingDetails, rejection, withoutUnmade } from "./waits/run-waits.js";

export interface ClaimOptions extends ResumeOptions, Partial<Omit<Supervision, "signal">> {
  /** It follows a rejection, which no change of definition may stand in the way of. */
  isRejecting?: boolean;
  /** A run that has ended, or has paused and has had no wait end since, gives its Result and does not run. */
  onlyWithNews?: boolean;
  /** No client will ask for the run again, so if this process cannot finish it, it is queued for another. */
  isUnattended?: boolean;
  /** For the work queue: the record to keep in place of this end, if the run is to be tried again. */
  requeue?(result: Result, record: RunRecord): RunRecord | undefined;
}

export interface RecorderDeps {
  config: ActiveConfig;
  store(): Promise<Store>;
  mask: Mask;
  owners: Owners;
  definitions: Definitions;
  index: RunIndex;
  retention: Retention;
  launcher: Launcher;
  newRecording: NewRecording;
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
    const record = { ...(await this.draft(run, input, options)), desk: options.desk };
    const [store, owner, definition] = await Promise.all([
      this.deps.store(),
      this.deps.owners.join(),
      this.deps.definitions.current(),
    ]);
    const claimed: RunRecord = { ...record, status: "running", attempts: 1, owner, definition };
    const result = await this.claim(claimed, 0, { mode: "new" }, options);
    if (result) return result;

    const stored = await store.get(RUNS, run.id);
    const earlier = stored && (await this.requireSame(asRun(stored), record));
    return earlier?.status === "failed" && earlier.result ? earlier.result : this.resume(run.id, options);
  }

  /** Records a run for some process to take up later. Gives the earlier record, if its id has one. */
  async enqueue(run: Run, input: unknown, options: RunOptions): Promise<RunRecord> {
    const record = await this.draft(run, input, options);
    const isNew = (await this.save(record, 0)) !== null;
    return isNew ? record : this.requireSame((await this.read(run.id)).record, record);
  }

  /** Records a message that answers a question. Says whether its id was free. */
  async noteAnswer(
    run: Run,
    input: unknown,
    options: RunOptions,
    answers: NonNullable<RunRecord["answers"]>,
  ): Promise<boolean> {
    const draft = await this.draft(run, input, options);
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
    const onStray = options.force ? undefined : await this.checkDefinition(record, options);
    const claimed: RunRecord = {
      ...record,
      status: "running",
      attempts: record.attempts + 1,
      crashes: record.result ? 0 : record.crashes + Number(record.status === "interrupted"),
      owner: await this.deps.owners.join(),
      definition: onStray ? record.definition : await this.deps.definitions.current(),
      ...(await this.timeAtRest(record)),
      // A queued message goes to whoever has the conversation when its turn comes.
      desk: record.attempts ? record.desk : await this.deps.deskFor(record, record.agent),
      result: undefined,
      endedAt: undefined,
    };
    const result = await this.claim(claimed, revision, { mode: record.attempts ? "resume" : "new", onStray }, options);
    if (!result) throw busy;
    return result;
  }

  /** Runs the coordinators of a recorded run again, on the recorded replies. */
  replay(
    { id, agent, desk, input, conversation, user, claims, history, budget }: RunRecord,
    options: ResumeOptions,
  ): Promise<Result> {
    const run: Run = { id, conversation, user, claims, isReplay: true };
    recordRun(run, this.deps.newRecording(id, { mode: "replay" }));
    return this.deps.launcher.launch(run, input, { ...options, agent, desk, history, budget });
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

  /** The record to keep if the run ended only because this process is closing, or has been taken for dead. */
  ifCutOff(result: Result, record: RunRecord): RunRecord | undefined {
    const isCutOff = this.deps.isClosed() || !this.deps.owners.isSelf(record.owner);
    if (!isCutOff || result.ok || result.error.code !== "CANCELLED") return undefined;
    return { ...record, status: "queued", owner: undefined };
  }

  /** Ends a run that no process is running. Says whether the record was still as it had been read. */
  async conclude(record: RunRecord, revision: number, result: Result): Promise<boolean> {
    const code = result.ok ? undefined : result.error.code;
    const status = result.ok ? "done" : code === "PAUSED" ? "paused" : code === "CANCELLED" ? "cancelled" : "failed";
    const shown = status === "paused" ? record.shown : undefined;
    const ended: RunRecord = { ...record, status, result, shown, owner: undefined, endedAt: Math.ceil(now()) };
    const store = await this.deps.store();
    if (status === "paused") await store.put(PAUSED, record.id, null);
    const isWritten = (await store.put(RUNS, record.id, ended, { ifRevision: revision })) !== null;
    const mayHavePaused = record.attempts > 1 || record.status === "paused";
    if (isWritten && mayHavePaused && status !== "paused") await store.delete(PAUSED, record.id);
    if (isWritten && !result.ok && status !== "paused") await this.deps.ledger.withdrawAll(record.id);
    return isWritten;
  }

  /** Counts the time since the run stopped. One that was cut off has no end, so its last step stands for that. */
  private async timeAtRest(record: RunRecord): Promise<Pick<RunRecord, "waited" | "idle">> {
    const { id, status, attempts, startedAt, endedAt, waited = 0, idle = 0 } = record;
    const since = (time: number) => Math.max(0, Math.round(Date.now() - time));
    if (status === "paused") return { waited: waited + since(endedAt ?? 0) };
    if (endedAt !== undefined) return { idle: idle + since(endedAt) };
    if (attempts === 0) return {};
    const [last] = await (await this.deps.store()).list(stepsOf(id), { limit: 1, newestFirst: true });
    const step = last?.value as Step | undefined;
    // Time that is already counted as rest cannot be counted again.
    return { idle: idle + since(Math.max(startedAt + waited + idle, step ? step.startedAt + step.duration : 0)) };
  }

  /** A new record is listed under its user and its conversation, in the same commit where the store has them. */
  private async save(record: RunRecord, ifRevision: number): Promise<number | null> {
    const store = await this.deps.store();
    const listings = ifRevision ? [] : indexesOf(record).map((index) => store.put(index, record.id, null));
    const [revision] = await Promise.all([store.put(RUNS, record.id, record, { ifRevision }), ...listings]);
    return revision;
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
      const { result, ...progress } = await this.perform(record, how, options);
      const again = options.isUnattended ? this.ifCutOff(result, record) : options.requeue?.(result, record);
      if (await (again ? this.save(again, revision) : this.conclude({ ...record, ...progress }, revision, result)))
        return result;
      // Another process may have forgotten it, and then the steps that were written since must go too.
      const store = await this.deps.store();
      if (!(await store.get(RUNS, id))) await deleteRun(store, record);
      throw new ConclaveError("CONFLICT", `run ${id} was taken over or deleted while it ran here`);
    } finally {
      this.mine.delete(id);
    }
  }

  /**
   * Refuses a run whose definition has changed, unless it has had a wait. Such a run goes on for as long as it
   * keeps to its path, and this gives the error for when it does not.
   */
  private async checkDefinition(record: RunRecord, { isRejecting }: ClaimOptions): Promise<ConclaveError | undefined> {
    const changed = await this.deps.definitions.changedSince(record);
    if (changed.length === 0) return undefined;
    const { waits } = this.deps.newRecording(record.id, { mode: "resume" });
    const [all, unmade] = [[...(await waits.earlier()).values()], await waits.unmade()];
    if (all.length === 0) throw changeError(changed, record.id);
    // An approved call that is still to be made is checked even so, but then after the rejection has been stored.
    this.deps.definitions.requireApproved(unmade, changed, record.id);
    const rejected = isRejecting && unmade.length === 0 && all.findLast(({ decision }) => decision?.approved === false);
    return rejected ? rejection(rejected) : changeError(changed, record.id);
  }

  private async perform(
    { id, agent, input, conversation, user, claims, history, budget, desk, shown, attempts }: RunRecord,
    how: RecordingOptions,
    options: ClaimOptions,
  ): Promise<Pick<RunRecord, "shown" | "decided"> & { result: Result }> {
    const recording = this.deps.newRecording(id, { ...how, attempt: attempts });
    const stream = options.onChunk && new StreamHistory(options.onChunk, shown);
    const settings = { ...options, agent, desk, history, budget, onChunk: stream?.write };
    const earlier = how.mode === "resume" ? [...(await recording.waits.earlier()).values()] : [];
    const decided = earlier.filter(({ decision }) => decision).length;
    const run: Run = { id, conversation, user, claims };
    recordRun(run, recording);
    let result = await this.deps.launcher.launch(run, input, settings);
    if (!result.ok) await recording.flush();
    const isPaused = !result.ok && result.error.code === "PAUSED";
    if (isPaused) result.details = { ...result.details, ...pendingDetails(await recording.waits.pending()) };
    // While another wait is pending, its pause may have kept the run from an approved call.
    if (how.mode === "resume" && (result.ok || (isPaused && decided === earlier.length))) {
      result = withoutUnmade(result, await recording.waits.unmade());
    }
    return { result, shown: stream ? stream.end() : shown, decided: isPaused || earlier.length ? decided : undefined };
  }

  private draft(
    { id, conversation, user }: Run,
    input: unknown,
    { agent = this.deps.config.entry, claims, history, budget }: RunOptions,
  ): Promise<RunRecord> {
    return this.masked({
      ...{ format: FORMAT, id, status: "queued", agent, conversation, user, claims, history, budget },
      input: copyJson(input, "INVALID_INPUT", this.deps.config.limits.payload),
      attempts: 0,
      crashes: 0,
      startedAt: Math.floor(now()),
    });
  }

  /** The first attempt starts from the masked request too, or a resume could take another path. */
  private async masked(record: RunRecord): Promise<RunRecord> {
    const mask = this.deps.mask;
    const maskSaid = async (said: Utterance): Promise<Utterance> => ({
      ...said,
      content: await mask(said.content),
      ...(said.parts && { parts: await mask(said.parts) }),
    });
    const history = record.history && Promise.all(record.history.map(maskSaid));
    const masked = await Promise.all([mask(record.input), history]);
    return { ...record, input: masked[0], history: masked[1] };
  }

  private async requireSame(earlier: RunRecord, record: RunRecord): Promise<RunRecord> {
    const request = ({ agent, input, conversation, user, history }: RunRecord) =>
      JSON.stringify([agent, input, conversation, user, history]);
    if (request(earlier) === request(record)) return earlier;
    // It may have been recorded before the config masked anything.
    if (request(await this.masked(earlier)) === request(record)) return earlier;
    throw new ConclaveError("CONFLICT", `the run id "${record.id}" was already used for a different request`);
  }
}
