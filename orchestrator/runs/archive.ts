import { setTimeout as sleep } from "node:timers/promises";
import { failure } from "../../protocol/call/replies.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Result } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Approval, Wait } from "../../protocol/plugin/waits.js";
import type { Remote } from "../dispatch/remote.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Logger } from "../log.js";
import type { Attempts } from "./attempts.js";
import type { Batches } from "./batches.js";
import { noteCancellation } from "./cancellations.js";
import { forgetEvaluations } from "./evaluations.js";
import { forgetRun } from "./forget.js";
import { cancelledIn, type OpenCall } from "./open-calls.js";
import type { ResumeOptions, StartOptions } from "./options.js";
import type { Owners } from "./owners.js";
import type { Recorder } from "./recorder.js";
import { readSteps } from "./recording/step-log.js";
import { asRun, PAUSED, RUNS, type RunRecord, readAll, scan } from "./records.js";
import { matcher, type RunFilter } from "./run-filter.js";
import type { RunIndex, TotalsOptions } from "./run-index.js";
import type { Runs } from "./runs.js";
import type { Supervisor } from "./supervisor.js";
import type { DayTotals } from "./totals.js";
import { buildTrace, type TraceNode } from "./trace.js";
import type { Continuations } from "./waits/continuations.js";
import type { AnswerOptions, ApproveOptions, Decisions } from "./waits/decisions.js";
import { forgetDecisions } from "./waits/erased.js";
import { type Ledger, runOf, type StoredWait, shown } from "./waits/ledger.js";
import type { ListWaitsOptions, WaitLists, WaitPage } from "./waits/lists.js";
import { adopt } from "./waits/migration.js";
import type { Waker } from "./waits/waker.js";

export interface ListRunsOptions extends RunFilter {
  /** 50 by default. */
  limit?: number;
  /** The `next` of the previous page. */
  after?: number | undefined;
}

export interface ArchiveDeps {
  config: ActiveConfig;
  store(): Promise<Store>;
  runs: Pick<Runs, "start">;
  supervisor: Supervisor;
  recorder: Recorder;
  attempts: Attempts;
  owners: Pick<Owners, "askToCancel">;
  ledger: Ledger;
  lists: WaitLists;
  decisions: Decisions;
  continuations: Continuations;
  waker: Waker;
  ticker: { start(): void };
  index: RunIndex;
  batches: Batches;
  registry: Pick<Registry, "coordinatorOf">;
  log: Logger;
  isClosed(): boolean;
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
    const [record, store] = [await this.get(id), await this.#deps.store()];
    // Running calls are read first, so that one that ends meanwhile is among the steps.
    const running = this.#deps.supervisor.callsOf(id);
    const cancelled = await readAll<OpenCall>(store, cancelledIn(id));
    return buildTrace(record, await readSteps(store, id), await this.#waitsOf(id), [...cancelled, ...running]);
  }

  /** The run's approvals that nobody has decided yet. */
  async approvals(id: string): Promise<Approval[]> {
    return (await this.waitsOf(id)).filter((wait): wait is Approval => wait.kind === "approval" && !wait.decision);
  }

  /** All that a run has waited for, with each decision, oldest first. */
  async waitsOf(id: string): Promise<Wait[]> {
    return (await this.#waitsOf(id)).map(shown);
  }

  /** One approval, question or timer, pending or not. */
  async wait(id: string): Promise<Wait> {
    const wait = (await this.waitsOf(runOf(id))).find((each) => each.id === id);
    if (!wait) throw new ConclaveError("NOT_FOUND", `there is no approval or question "${id}"`);
    return wait;
  }

  /** The pending waits of all runs, oldest first. */
  waits(options: ListWaitsOptions = {}): Promise<WaitPage> {
    return this.#deps.lists.pending(options);
  }

  /** The approvals and questions that have been decided, answered or have expired, oldest first. */
  decisions(options: ListWaitsOptions = {}): Promise<WaitPage> {
    return this.#deps.lists.decided(options);
  }

  /**
   * From now until the app closes, fires schedules, wakes the runs that are due, and goes on with queued and decided runs whose process
   * has died. `serve` and `worker` do so.
   */
  startWaking(): void {
    this.#deps.waker.start();
    this.#deps.ticker.start();
  }

  /** Records a run, then runs it in the background of this process. `result` never rejects. */
  async submit(input: unknown, options: StartOptions & { runId: string }): Promise<{ result: Promise<Result> }> {
    const { runs, recorder, continuations, isClosed } = this.#deps;
    const { runId: id, conversation, user } = options;
    const settings = { ...options, record: true, isUnattended: true };
    const perform = async () => {
      const result = await runs.start(input, settings);
      // One that never got its turn in its conversation is over, unless that is because this process is closing.
      const left = result.ok || isClosed() ? undefined : await recorder.read(id);
      if (left?.record.status === "queued" && !left.record.attempts)
        await recorder.conclude(left.record, left.revision, result);
      return result;
    };
    return new Promise((accept, refuse) => {
      const result = continuations
        .guard(id, async () => {
          const record = await recorder.enqueue({ id, conversation, user }, input, options);
          accept({ result });
          // As on the NATS work queue, submitting a run again does not undo its cancellation.
          return record.status === "cancelled" && record.result ? record.result : perform();
        })
        .catch((error) => {
          refuse(error);
          return failure(id, ConclaveError.from(error, "UNAVAILABLE"));
        });
    });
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
  approve(id: string, options: ApproveOptions = {}): Promise<Result> {
    return this.#deps.decisions.approve(id, options);
  }

  /** Answers a question, by its own id or by its run's, and resumes the run. One that does not fit is INVALID_INPUT. */
  answer(id: string, value: unknown, options: AnswerOptions = {}): Promise<Result> {
    return this.#deps.decisions.answer(id, value, options);
  }

  /** Runs the coordinators and model agents again on the recorded replies. It calls nothing else, and stores nothing. */
  async replay(id: string, options: ResumeOptions = {}): Promise<Result> {
    const record = await this.get(id);
    // A run that was one plain call has nothing to run again.
    if (record.result && !this.#deps.registry.coordinatorOf(record.desk ?? record.agent)) return record.result;
    return this.#deps.attempts.replay(record, options);
  }

  /**
   * Cancels a run that is under way in any process, or one that is waiting. Says whether it did. A client that sends
   * its request again does not make the run go on, unless that client is `by`.
   */
  async cancel(id: string, { by }: { by?: string } = {}): Promise<boolean> {
    const { supervisor, store, log } = this.#deps;
    // A run here is stopped at once, so that no effect begins while the store is read.
    const [wasHere] = await Promise.all([
      supervisor.cancel((run) => run.id === id),
      store()
        .then((opened) => noteCancellation(opened, id, by))
        .catch((err) => log.error({ err, run: id }, "could not note a cancellation")),
    ]);
    return wasHere || this.#cancel(id);
  }

  /** Deletes a run, or the decisions that were kept of it when its conversation was deleted. */
  async delete(id: string): Promise<void> {
    const hadDecisions = await forgetDecisions(await this.#deps.store(), { runId: id });
    if (hadDecisions && !(await this.#deps.recorder.find(id))) return;
    const record = await this.get(id);
    if (record.status === "running") throw new ConclaveError("CONFLICT", `run ${id} is running; cancel it first`);
    await forgetEvaluations(this.#deps.config.plan.source.dir, ({ run }) => run === id);
    await forgetRun(await this.#deps.store(), record);
  }

  async #cancel(id: string): Promise<boolean> {
    const { supervisor, recorder } = this.#deps;
    if (await supervisor.cancel((run) => run.id === id)) return true;
    const { record, revision } = await recorder.read(id);
    if (record.status === "running") return this.#cancelElsewhere(id);
    if (record.status !== "paused" && record.status !== "queued" && record.status !== "interrupted") return false;
    return recorder.conclude(record, revision, failure(id, new ConclaveError("CANCELLED", "the run was cancelled")));
  }

  async #waitsOf(id: string): Promise<StoredWait[]> {
    const { ledger, recorder } = this.#deps;
    const waits = await ledger.ofRun(id);
    const old = waits.some(({ createdAt }) => createdAt === undefined) && (await recorder.find(id));
    if (old) await adopt(ledger, old.record);
    return (old ? await ledger.ofRun(id) : waits).sort((a, b) => a.createdAt - b.createdAt);
  }

  /** The record is the only answer, so it asks again until that changes, for five seconds at most. */
  async #cancelElsewhere(id: string): Promise<boolean> {
    const remote = this.#deps.remote();
    for (let tries = 0; tries < 50; tries++) {
      const { status, owner = "" } = await this.get(id);
      if (status !== "running") return status === "cancelled" || this.#cancel(id);
      if (remote) remote.cancelRun(id);
      else await this.#deps.owners.askToCancel(owner, id);
      await sleep(100);
    }
    return false;
  }
}
