import { setTimeout as sleep } from "node:timers/promises";
import { failure } from "../../protocol/call/replies.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Result } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Remote } from "../dispatch/remote.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Batches } from "./batches.js";
import type { Definitions } from "./definitions.js";
import type { ResumeOptions, RunOptions } from "./options.js";
import type { Recorder } from "./recorder.js";
import { readSteps } from "./recording/step-log.js";
import { type Approval, asRun, PAUSED, RUNS, type RunRecord, scan } from "./records.js";
import { deleteRun } from "./retention.js";
import { matcher, type RunFilter } from "./run-filter.js";
import type { RunIndex, TotalsOptions } from "./run-index.js";
import type { Runs } from "./runs.js";
import type { Supervisor } from "./supervisor.js";
import type { Tasks } from "./tasks.js";
import type { DayTotals } from "./totals.js";
import { buildTrace, type TraceNode } from "./trace.js";

export interface ListRunsOptions extends RunFilter {
  /** 50 by default. */
  limit?: number;
  /** The `next` of the previous page. */
  after?: number;
}

export interface ApproveOptions extends ResumeOptions {
  reject?: boolean;
  reason?: string;
  /** With a run's id: decides all its pending approvals. */
  all?: boolean;
}

export interface ArchiveDeps {
  store(): Promise<Store>;
  runs: Pick<Runs, "start">;
  supervisor: Supervisor;
  recorder: Recorder;
  definitions: Definitions;
  index: RunIndex;
  batches: Batches;
  registry: Pick<Registry, "coordinatorOf">;
  tasks: Tasks;
  remote(): Pick<Remote, "cancelRun"> | undefined;
}

/** Recorded runs: `app.runs`. Methods that take an id throw NOT_FOUND if there is no such run. */
export class Archive {
  readonly batches: Batches;
  readonly #deps: ArchiveDeps;

  constructor(deps: ArchiveDeps) {
    this.#deps = deps;
    this.batches = deps.batches;
  }

  /** Those most lately active first. */
  async list(options: ListRunsOptions = {}): Promise<{ runs: RunRecord[]; next?: number }> {
    const { limit = 50, after, status } = options;
    const runs: RunRecord[] = [];
    const store = await this.#deps.store();
    const passes = matcher(options);
    const isWaitingList = status === "paused" && (options.user ?? options.conversation) === undefined;
    const candidates = isWaitingList
      ? scan(store, PAUSED, { after, newestFirst: true })
      : this.#deps.index.candidates(options, after);
    for await (const listed of candidates) {
      const stored = isWaitingList ? await store.get(RUNS, listed.key) : listed;
      if (!stored) continue;
      const record = await this.#deps.recorder.current(asRun(stored));
      if (passes(record) && runs.push(record) >= limit) return { runs, next: listed.revision };
    }
    return { runs };
  }

  /** The totals of each day that has runs, oldest first. */
  totals(options?: TotalsOptions): Promise<DayTotals[]> {
    return this.#deps.index.totals(options);
  }

  async get(id: string): Promise<RunRecord> {
    return (await this.#deps.recorder.read(id)).record;
  }

  async trace(id: string): Promise<TraceNode> {
    return buildTrace(await this.get(id), await readSteps(await this.#deps.store(), id));
  }

  /** Those that nobody has decided yet. */
  approvals(id: string): Promise<Approval[]> {
    return this.#deps.recorder.approvalsOf(id).pending();
  }

  /** Records a run, then runs it in the background of this process. `result` never rejects. */
  async submit(input: unknown, options: RunOptions & { runId: string }): Promise<{ result: Promise<Result> }> {
    const { runs, recorder, tasks } = this.#deps;
    const { runId: id, conversation, user } = options;
    await tasks.track(recorder.enqueue({ id, conversation, user }, input, options));
    const perform = async () => {
      const result = await runs.start(input, { ...options, record: true });
      // One that never got its turn in its conversation would stay queued for ever.
      const left = result.ok ? undefined : await recorder.read(id);
      if (left?.record.status === "queued") await recorder.conclude(left.record, left.revision, result);
      return result;
    };
    return { result: tasks.track(perform().catch((error) => failure(id, ConclaveError.from(error, "UNAVAILABLE")))) };
  }

  /** Goes on with a run that was interrupted, paused, cancelled or failed. No finished step runs again. */
  async resume(id: string, options: ResumeOptions = {}): Promise<Result> {
    const { supervisor, recorder } = this.#deps;
    const { conversation, user } = await this.get(id);
    return supervisor.supervise({ id, conversation, user }, options, (bounds) =>
      recorder.resume(id, { ...options, ...bounds }),
    );
  }

  /** Decides an approval, by its own id or by its run's, and resumes the run. */
  async approve(id: string, options: ApproveOptions = {}): Promise<Result> {
    const store = await this.#deps.store();
    const isRun = !id.includes(":") || (await store.get(RUNS, id)) !== null;
    const record = await this.get(isRun ? id : id.slice(0, id.lastIndexOf(":")));
    const { id: runId, status } = record;
    const ids = isRun ? (await this.approvals(runId)).map((approval) => approval.id) : [id];
    if (ids.length === 0 || (status !== "paused" && status !== "running" && status !== "interrupted")) {
      throw new ConclaveError("CONFLICT", `run ${runId} is ${status}, and is not waiting for an approval`);
    }
    if (ids.length > 1 && !options.all) {
      throw new ConclaveError(
        "INVALID_INPUT",
        `run ${runId} has several approvals; name one, or pass --all: ${ids.join(", ")}`,
      );
    }
    const { recorder, definitions } = this.#deps;
    const approvals = recorder.approvalsOf(runId);
    if (!options.force && !options.reject) {
      const chosen = (await approvals.pending()).filter((approval) => ids.includes(approval.id));
      definitions.requireApproved(chosen, await definitions.changedSince(record), runId);
    }
    for (const each of ids) {
      await approvals.decide(each, { approved: !options.reject, reason: options.reason, at: Date.now() });
    }
    const going = { ...options, isRejecting: options.reject };
    // Another branch, or another approver, may still be running it.
    for (;;) {
      const result = await this.resume(runId, going);
      if (result.ok || result.error.code !== "CONFLICT" || !result.error.retryable || options.signal?.aborted)
        return result;
      await sleep(100);
    }
  }

  /** Runs the coordinators and model agents again on the recorded replies. It calls nothing else, and stores nothing. */
  async replay(id: string, options: ResumeOptions = {}): Promise<Result> {
    const record = await this.get(id);
    // A run that was one plain call has nothing to run again.
    if (record.result && !this.#deps.registry.coordinatorOf(record.agent)) return record.result;
    return this.#deps.recorder.replay(record, options);
  }

  /** Cancels a run that is under way in this process or on NATS, or one that is waiting. Says whether it did. */
  async cancel(id: string): Promise<boolean> {
    const { supervisor, recorder } = this.#deps;
    if (await supervisor.cancel((run) => run.id === id)) return true;
    const { record, revision } = await recorder.read(id);
    if (record.status === "running") return this.#cancelElsewhere(id);
    if (record.status !== "paused" && record.status !== "queued" && record.status !== "interrupted") return false;
    return recorder.conclude(record, revision, failure(id, new ConclaveError("CANCELLED", "the run was cancelled")));
  }

  async delete(id: string): Promise<void> {
    const record = await this.get(id);
    if (record.status === "running") throw new ConclaveError("CONFLICT", `run ${id} is running; cancel it first`);
    await deleteRun(await this.#deps.store(), record);
  }

  /** The record is the only answer, so it asks again until that changes, for five seconds at most. */
  async #cancelElsewhere(id: string): Promise<boolean> {
    const remote = this.#deps.remote();
    for (let tries = 0; remote && tries < 50; tries++) {
      remote.cancelRun(id);
      await sleep(100);
      const { status } = await this.get(id);
      if (status !== "running") return status === "cancelled" || this.cancel(id);
    }
    return false;
  }
}
