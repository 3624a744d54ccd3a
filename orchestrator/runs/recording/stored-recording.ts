import type { Secrets } from "../../../config/secrets.js";
import type { Call } from "../../../protocol/call/call.js";
import { outerOf, rootOf } from "../../../protocol/call/lineage.js";
import { tookEffect } from "../../../protocol/call/replies.js";
import type { Run } from "../../../protocol/call/run.js";
import { ConclaveError } from "../../../protocol/errors.js";
import type { Json, JsonObject } from "../../../protocol/json.js";
import type { Description, Unfinished } from "../../../protocol/plugin/context.js";
import type { Pending, WaitRequest } from "../../../protocol/plugin/waits.js";
import type { JournalMode, Outcome } from "../../../protocol/wire/step.js";
import type { Events } from "../../dispatch/events.js";
import type { Caller } from "../../dispatch/journal/caller.js";
import { parentKey } from "../../dispatch/journal/keys.js";
import type { News, Recorded, Recording } from "../../dispatch/journal/recording.js";
import { asEffect, detach } from "../../dispatch/journal/steps.js";
import type { Remote } from "../../dispatch/remote.js";
import type { Logger } from "../../log.js";
import type { Mask } from "../mask.js";
import { openCall } from "../open-calls.js";
import type { Owners } from "../owners.js";
import type { LastStep } from "../records.js";
import { Tasks } from "../tasks.js";
import type { Plugins } from "../unfinished/effects.js";
import { readUnfinished } from "../unfinished/unfinished.js";
import { RunWaits, type RunWaitsDeps } from "../waits/run-waits.js";
import { Descriptions, type DescriptionsDeps } from "./descriptions.js";
import { HeldStep, isPlainPut, mayEndRun, type Unstored } from "./forwarding.js";
import { StepLog } from "./step-log.js";
import { UnreachedEffects, type UnreachedEffectsDeps } from "./unreached.js";

export interface RecordingOptions {
  mode: Exclude<JournalMode, "memory">;
  /** How often the run has been started, this time included. */
  attempt?: number;
  /** Set if the definition has changed since the run paused: the error for a caller that now takes another path. */
  onStray?: ConclaveError;
}

export type NewRecording = (runId: string, options: RecordingOptions) => StoredRecording;

export interface StoredRecordingDeps extends DescriptionsDeps, RunWaitsDeps, UnreachedEffectsDeps {
  registry: Plugins & UnreachedEffectsDeps["registry"];
  definitions: RunWaitsDeps["definitions"] & UnreachedEffectsDeps["definitions"];
  events: Pick<Events, "has">;
  mask: Mask;
  owners: Pick<Owners, "confirm">;
  remote(): Pick<Remote, "catchUp"> | undefined;
  secrets: Secrets;
  log: Logger;
}

/** Keeps one attempt of one run in the store: its steps, waits, decisions and descriptions. */
export class StoredRecording implements Recording {
  readonly mode: RecordingOptions["mode"];
  readonly attempt: number | undefined;
  readonly mask: Mask;
  readonly waits: RunWaits;
  /** Set once a step could not be stored. */
  failure: ConclaveError | undefined;
  private descriptions: Descriptions | undefined;
  private readonly log: StepLog;
  private readonly writes: Tasks;
  private readonly held = new HeldStep();
  /** Decisions are stored with the next step, which spares each its own write. */
  private unwritten: JsonObject | undefined;
  /** From the record: each caller's successful calls, and the calls that it had left unfinished. */
  private earlier: { answers: Map<string, Outcome[]>; unfinished: Map<string, Set<string>> } | undefined;
  private unreached: UnreachedEffects | undefined;
  private pending: Promise<Pending[]> | undefined;
  private hasPaused = false;

  constructor(
    private readonly deps: StoredRecordingDeps,
    private readonly runId: string,
    private readonly options: RecordingOptions,
  ) {
    const { store, mask } = deps;
    this.mode = options.mode;
    this.attempt = options.attempt;
    this.mask = mask;
    this.writes = new Tasks(deps.tasks);
    this.log = new StepLog(store, mask, runId, options.attempt);
    this.waits = new RunWaits(deps, runId, options.mode === "replay");
  }

  async read(): Promise<Recorded> {
    const recorded = await this.log.read();
    const finished = new Set<string>();
    this.earlier = { answers: new Map(), unfinished: new Map() };
    const { answers, unfinished } = this.earlier;
    for (const outcome of recorded.outcomes) {
      const { key, path, error, isOpen } = outcome.step;
      if (error || isOpen) continue;
      const pair = `${parentKey(key)} ${path.at(-1)}`;
      if (!answers.get(pair)?.push(outcome)) answers.set(pair, [outcome]);
      finished.add(key);
    }
    for (const key of recorded.unfinished.filter((each) => !finished.has(each))) {
      unfinished.set(parentKey(key), (unfinished.get(parentKey(key)) ?? new Set()).add(key));
    }
    const steps = recorded.outcomes.map(({ step }) => step);
    if (this.mode === "resume") this.unreached = new UnreachedEffects(this.deps, steps, recorded.unfinished);
    return recorded;
  }

  noteRecalled(key: string): void {
    this.unreached?.reach(key);
  }

  nthDecision(caller: string, callee: string, number: number): Outcome | undefined {
    const outcome = this.earlier?.answers.get(`${caller} ${callee}`)?.[number];
    return outcome?.step.isOpen ? undefined : outcome;
  }

  describe(name: string): Promise<Description> {
    this.descriptions ??= new Descriptions(this.deps, this.runId, this.mode);
    return this.descriptions.get(name);
  }

  async admit(call: Call, key: string, input: Json): Promise<Json | undefined> {
    if (this.unreached && call.parent && outerOf(call) === call) {
      await this.unreached.admit(call, key, input);
      if (call.settled) return undefined;
    }
    // The record has no step for such a write, so any revision will do.
    if (this.mode === "replay" && isPlainPut(call) && this.isForwarders(call)) call.resolve(1);
    return this.writes.track(this.waits.admit(call, key, input));
  }

  wait(call: Call, key: string, name: string, request: WaitRequest): Promise<Json> {
    return this.writes.track(this.waits.wait(call, key, name, request));
  }

  announce(call: Call, news: News, to: string[]): Promise<void> {
    return this.writes.track(this.deps.announcer.announceAfter(call, news, to));
  }

  pendingBeside(run: Run): Promise<Pending[]> {
    this.pending ??= this.deps.lists.beside(run);
    return this.pending;
  }

  async unfinishedBeside(run: Run): Promise<Unfinished[]> {
    return readUnfinished(await this.deps.store(), run, this.deps.registry);
  }

  /** A replay runs coordinators again, and answers all other calls from the record. */
  runsAgain(call: Call): boolean {
    return this.mode === "replay" && this.deps.registry.coordinatorOf(call.to) !== undefined;
  }

  isStray(call: Call, key: string, caller: Caller | undefined): boolean {
    const { onStray } = this.options;
    const awaited = onStray && caller && !caller.hasRejoined && this.earlier?.unfinished.get(caller.key);
    if (!awaited || call.request.isDecision) return false;
    caller.hasRejoined = awaited.has(key);
    if (!caller.hasRejoined) rootOf(call).abort(onStray);
    return !caller.hasRejoined;
  }

  noteDecision(key: string, value: Json): void {
    if (this.mode !== "replay") this.unwritten = { ...this.unwritten, [key]: value };
  }

  async writeDecision(key: string, value: Json, call: Call): Promise<Json> {
    if (this.mode === "replay") return value;
    const standing = await this.writes.track(this.log.writeDecision(key, value));
    await this.confirmOwnership(call);
    return standing;
  }

  noteUnfinished(call: Call, key: string, input: string): undefined {
    this.hasPaused ||= call.error?.code === "PAUSED";
    if (this.mode !== "replay" && call.parent && call.error?.code === "CANCELLED") {
      const effect = tookEffect(call) ? asEffect(call, input) : undefined;
      this.inBackground(this.log.writeCancelled({ ...openCall(call, key), effect }));
    }
    if (this.mode === "replay" || !call.error || !(this.hasPaused || this.unwritten)) return;
    this.inBackground(this.log.writeUnfinished(key, this.takeDecisions()));
  }

  write(outcome: Outcome, call: Call, done: () => void): Promise<void> | undefined {
    const mayShorten = this.mode === "new" && !call.error && this.isForwarders(call);
    if (mayShorten && isPlainPut(call)) return void done();
    outcome.step.decisions = this.takeDecisions();
    if (!mayShorten || !this.mayHold(call)) return this.store(outcome, call, done);
    const copy = detach(outcome);
    this.held.hold({ step: copy.step, write: () => this.store(copy, call) });
    return void done();
  }

  storeHeard(): Promise<void> | undefined {
    return this.held.release();
  }

  /** The step that the record of a run with this input and output can hold. */
  takeLastStep(input: Json, output: Json): Unstored<LastStep> | undefined {
    const held = this.held.take(input, output);
    // Decisions are left out, since a run that is done is never resumed, and a replay chooses again.
    return held && { ...held, step: { ...held.step, input: undefined, output: undefined, decisions: undefined } };
  }

  /** If a reopened failure is lost, the next resume ends with it and reopens it. */
  writeLater(outcome: Outcome): void {
    this.inBackground(this.log.write(outcome));
  }

  /** Waits for every write, so that a resume finds them. */
  flush(): Promise<void> {
    this.held.release();
    return this.writes.idle();
  }

  private async store(outcome: Outcome, call: Call, done?: () => void): Promise<void> {
    const confirm = () => this.confirmOwnership(call);
    this.writes.begin();
    try {
      try {
        await this.log.write(outcome, confirm);
      } catch (error) {
        if (rootOf(call).aborted) throw error;
        // The store's connection may have been cut. Writing a step twice is harmless, and making its call twice is not.
        await this.log.write(outcome, confirm);
      }
      const confirming = confirm();
      if (confirming) await confirming;
      done?.();
    } catch (cause) {
      const message = this.deps.secrets.redact(`could not record "${call.to}": ${(cause as Error).message}`);
      this.failure = new ConclaveError("UNAVAILABLE", message, { retryable: false, cause });
      // A run that has ended cannot be stopped, and its Result may not say that a step is missing.
      if (!done && rootOf(call).settled) this.deps.log.warn({ run: this.runId }, message);
      rootOf(call).abort(this.failure);
    } finally {
      this.writes.end();
    }
  }

  private isForwarders({ from }: Call): boolean {
    return this.deps.registry.coordinatorOf(from)?.forwards === true;
  }

  /** A subscriber to the reply could pass it on to a customer before it was stored. */
  private mayHold(call: Call): boolean {
    return mayEndRun(call) && !this.deps.events.has("reply.ready") && !this.mask.isOn() && !this.newsAfterStall();
  }

  private takeDecisions(): JsonObject | undefined {
    const { unwritten } = this;
    this.unwritten = undefined;
    return unwritten;
  }

  private inBackground(write: Promise<void>): void {
    this.writes.track(
      write.catch((error) => this.deps.log.warn({ err: error, run: this.runId }, "could not record a step")),
    );
  }

  /** While this process stalled, another may have gone on with the run. Word of that stops it here. */
  private confirmOwnership(call: Call): Promise<void> | undefined {
    return this.newsAfterStall()?.then(() => {
      const root = rootOf(call);
      if (root.aborted) throw root.error;
    });
  }

  private newsAfterStall(): Promise<unknown> | undefined {
    const [owner, remote] = [this.deps.owners.confirm(), this.deps.remote()?.catchUp()];
    return owner || remote ? Promise.all([owner, remote]) : undefined;
  }
}
