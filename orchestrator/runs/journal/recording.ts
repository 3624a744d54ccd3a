import type { Call } from "../../../protocol/call/call.js";
import { ConclaveError } from "../../../protocol/errors.js";
import type { Json, JsonObject } from "../../../protocol/json.js";
import type { JournalMode, Outcome } from "../../../protocol/wire/step.js";
import type { Core } from "../../core.js";
import { masker } from "../mask.js";
import { Approvals } from "./approvals.js";
import type { Caller } from "./caller.js";
import { Descriptions } from "./descriptions.js";
import { parentKey } from "./outcomes.js";
import { type Recorded, StepLog } from "./step-log.js";

export interface RecordingOptions {
  mode: Exclude<JournalMode, "memory">;
  /** How often the run has been started, this time included. */
  attempt?: number;
  /** Set if the definition has changed since the run paused: the error for a caller that now takes another path. */
  onStray?: ConclaveError;
}

/** The stored side of one run's journal, for one attempt. */
export class Recording {
  readonly mode: RecordingOptions["mode"];
  readonly attempt: number | undefined;
  readonly approvals: Approvals;
  readonly descriptions: Descriptions;
  private readonly log: StepLog;
  private readonly writes = new Set<Promise<unknown>>();
  /** Decisions are stored with the next step, which spares each its own write. */
  private unwritten: JsonObject | undefined;
  /** From the record: each caller's successful calls, and the calls that it had left unfinished. */
  private readonly answers = new Map<string, Outcome[]>();
  private readonly unfinished = new Map<string, Set<string>>();
  private hasPaused = false;

  constructor(
    private readonly core: Core,
    private readonly runId: string,
    private readonly options: RecordingOptions,
  ) {
    const store = () => core.store();
    this.mode = options.mode;
    this.attempt = options.attempt;
    this.log = new StepLog(store, masker(core), runId, options.attempt);
    this.approvals = new Approvals(store, masker(core), runId);
    this.descriptions = new Descriptions(core, runId, options.mode);
  }

  async read(): Promise<Recorded> {
    const recorded = await this.log.read();
    const finished = new Set<string>();
    for (const outcome of recorded.outcomes) {
      const { key, path, error, isOpen } = outcome.step;
      if (error || isOpen) continue;
      const pair = `${parentKey(key)} ${path.at(-1)}`;
      if (!this.answers.get(pair)?.push(outcome)) this.answers.set(pair, [outcome]);
      finished.add(key);
    }
    for (const key of recorded.unfinished.filter((each) => !finished.has(each))) {
      this.unfinished.set(parentKey(key), (this.unfinished.get(parentKey(key)) ?? new Set()).add(key));
    }
    return recorded;
  }

  /** A decision stands by its place in order, even if a new prompt or new tools have changed the request for it. */
  nthDecision(caller: string, callee: string, number: number): Outcome | undefined {
    const outcome = this.answers.get(`${caller} ${callee}`)?.[number];
    return outcome?.step.isOpen ? undefined : outcome;
  }

  /** A replay runs coordinators again, and answers all other calls from the record. */
  runsAgain(call: Call): boolean {
    return this.mode === "replay" && this.core.registry.slots.get(call.to)?.version.entry.coordinates === true;
  }

  /** Stops the run, and says so, if a changed caller makes a new call before it is back at the one that paused it. */
  isStray(call: Call, key: string, caller: Caller | undefined): boolean {
    const { onStray } = this.options;
    const awaited = onStray && caller && !caller.hasRejoined && this.unfinished.get(caller.key);
    if (!awaited || call.isDecision) return false;
    caller.hasRejoined = awaited.has(key);
    if (!caller.hasRejoined) call.root.abort(onStray);
    return !caller.hasRejoined;
  }

  noteDecision(key: string, value: Json): void {
    if (this.mode !== "replay") this.unwritten = { ...this.unwritten, [key]: value };
  }

  /** For a call that has ended without an outcome. */
  noteUnfinished(call: Call, key: string): undefined {
    this.hasPaused ||= call.error?.code === "PAUSED";
    if (this.mode === "replay" || !call.error || !(this.hasPaused || this.unwritten)) return;
    this.inBackground(this.log.writeUnfinished(key, this.takeDecisions()));
  }

  /** Stores a step, then calls `done`. If it cannot, the run stops, since the step might otherwise be made again. */
  write(outcome: Outcome, call: Call, done: () => void): Promise<void> {
    outcome.step.decisions = this.takeDecisions();
    const confirm = () => this.confirmOwnership(call);
    const stop = (error: Error) => {
      const message = this.core.secrets.redact(`could not record "${call.to}": ${error.message}`);
      call.root.abort(new ConclaveError("UNAVAILABLE", message, { retryable: false, cause: error }));
    };
    return this.track(this.log.write(outcome, confirm).then(confirm).then(done, stop));
  }

  /** For a write that no caller waits for. If a reopened failure is lost, the next resume ends with it and reopens it. */
  writeLater(outcome: Outcome): void {
    this.inBackground(this.log.write(outcome));
  }

  /** Waits for every write, so that a resume finds them. */
  async flush(): Promise<void> {
    while (this.writes.size) await Promise.allSettled(this.writes);
  }

  private takeDecisions(): JsonObject | undefined {
    const { unwritten } = this;
    this.unwritten = undefined;
    return unwritten;
  }

  private inBackground(write: Promise<void>): void {
    this.track(write.catch((error) => this.core.log.warn({ err: error, run: this.runId }, "could not record a step")));
  }

  private track(write: Promise<void>): Promise<void> {
    const forget = () => this.writes.delete(write);
    this.writes.add(write);
    this.core.runs.track(write).then(forget, forget);
    return write;
  }

  /** While this process stalled, another may have gone on with the run. Word of that stops it here. */
  private confirmOwnership({ root }: Call): Promise<void> | undefined {
    const news = [this.core.runs.owners.confirm(), this.core.remote?.catchUp()];
    if (!news.some(Boolean)) return undefined;
    return Promise.all(news).then(() => {
      if (root.aborted) throw root.error;
    });
  }
}
