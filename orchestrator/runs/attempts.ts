import type { Run } from "../../protocol/call/run.js";
import { type ConclaveError, isRetryable } from "../../protocol/errors.js";
import type { Result } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Step } from "../../protocol/wire/step.js";
import { recordRun } from "../dispatch/journal/journal.js";
import type { Logger } from "../log.js";
import { changeError, type Definitions } from "./definitions.js";
import type { Launcher } from "./launcher.js";
import type { ResumeOptions, Supervision } from "./options.js";
import type { Unstored } from "./recording/forwarding.js";
import type { NewRecording, RecordingOptions } from "./recording/stored-recording.js";
import { type LastStep, type RunRecord, stepsOf } from "./records.js";
import { pauseBeforeRetry } from "./retries.js";
import { StreamHistory } from "./stream-history.js";
import { pendingDetails, rejection, withoutUnmade } from "./waits/run-waits.js";

export interface AttemptsDeps {
  store(): Promise<Store>;
  definitions: Definitions;
  launcher: Launcher;
  newRecording: NewRecording;
  log: Logger;
}

type PerformOptions = ResumeOptions &
  Partial<Omit<Supervision, "signal">> & { isUnattended?: boolean; isRejecting?: boolean };
type Performed = Pick<RunRecord, "shown" | "decided"> & {
  result: Result;
  error?: ConclaveError;
  last?: Unstored<LastStep>;
};

/** Runs a recorded run on its journal, and reads what its earlier attempts mean for the next. It writes no run's record. */
export class Attempts {
  constructor(private readonly deps: AttemptsDeps) {}

  /** An unattended run stays `running` between its tries, so it keeps its turn and no other process takes it. */
  perform(record: RunRecord, how: RecordingOptions, options: PerformOptions, tries = 1): Promise<Performed> {
    const first = this.tryOnce(record, how, options);
    if (!options.isUnattended) return first;
    return first.then(async (performed) => {
      const { error, shown } = performed;
      if (!error || !(await pauseBeforeRetry(error, tries, this.deps.launcher.maxTries, options))) return performed;
      this.deps.log.warn({ run: record.id, code: error.code }, `the run is tried again after: ${error.message}`);
      // The pause may have seen a reload.
      const onStray = options.force ? undefined : await this.checkDefinition(record, options.isRejecting);
      return this.perform({ ...record, shown }, { mode: "resume", onStray }, options, tries + 1);
    });
  }

  private async tryOnce(
    { id, agent, input, conversation, user, claims, history, budget, desk, shown, attempts }: RunRecord,
    { mode, onStray }: RecordingOptions,
    options: PerformOptions,
  ): Promise<Performed> {
    const recording = this.deps.newRecording(id, { mode, onStray, attempt: attempts });
    const stream = options.onChunk && new StreamHistory(options.onChunk, shown);
    const { signal, timeout, deadline, onLaunch, traceparent } = options;
    const onChunk = stream?.write;
    const settings = { agent, desk, history, budget, onChunk, signal, timeout, deadline, onLaunch, traceparent };
    const earlier = mode === "resume" ? [...(await recording.waits.earlier()).values()] : [];
    const decided = earlier.filter(({ decision }) => decision).length;
    const run: Run = { id, conversation, user, claims };
    recordRun(run, recording);
    let error: ConclaveError | undefined;
    let result = await this.deps.launcher.launch(run, input, settings, (first) => {
      error = first;
    });
    const last = result.ok ? recording.takeLastStep(input, result.output) : undefined;
    const storing = result.ok ? recording.storeHeard() : recording.flush();
    if (storing) await storing;
    // The run may have failed before a step's write did. Another try would then make that step's call again.
    if (!result.ok && recording.failure && isRetryable(error ?? result.error)) {
      error = recording.failure;
      result = { ...result, error: error.toJSON() };
    }
    const isPaused = !result.ok && result.error.code === "PAUSED";
    if (isPaused) result.details = { ...result.details, ...pendingDetails(await recording.waits.pending()) };
    // While another wait is pending, its pause may have kept the run from an approved call.
    if (mode === "resume" && (result.ok || (isPaused && decided === earlier.length))) {
      result = withoutUnmade(result, await recording.waits.unmade());
    }
    return {
      result,
      error,
      last,
      shown: stream ? stream.end() : shown,
      decided: isPaused || earlier.length ? decided : undefined,
    };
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

  /**
   * Refuses a run whose definition has changed, unless it has had a wait. Such a run goes on for as long as it
   * keeps to its path, and this gives the error for when it does not.
   */
  async checkDefinition(record: RunRecord, isRejecting = false): Promise<ConclaveError | undefined> {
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

  /** Counts the time since the run stopped. One that was cut off has no end, so its last step stands for that. */
  async timeAtRest(record: RunRecord): Promise<Pick<RunRecord, "waited" | "idle">> {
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
}
