import { setImmediate as nextTurn } from "node:timers/promises";
import type { Call } from "../../../protocol/call/call.js";
import { mayBeRetried, outerOf } from "../../../protocol/call/lineage.js";
import { hadEffects } from "../../../protocol/call/replies.js";
import type { Run } from "../../../protocol/call/run.js";
import { ConclaveError, isInterruption } from "../../../protocol/errors.js";
import type { Json } from "../../../protocol/json.js";
import type { JournalMode, Outcome } from "../../../protocol/wire/step.js";
import { Caller, type Report } from "./caller.js";
import { Decisions } from "./decisions.js";
import { digest, parentKey, ROOT_KEY, requestIn } from "./keys.js";
import { Outcomes } from "./outcomes.js";
import type { Recording } from "./recording.js";
import { Reporter } from "./reporter.js";
import { answer, detach, digestOf, inputText, isSameCall, labelOf, outcomeOf } from "./steps.js";

/** Sends a call on, with its own input or the one that its approver put in its place. */
type Proceed = (payload: Json) => void;

/**
 * Sees to it that a finished call is never made again. Every call has a key, which is the same in every try of its
 * caller and in every attempt of the run. A call whose key has an outcome is answered with it.
 *
 * Outcomes are kept in memory for retries and fallbacks. With a `Recording` they are also stored, each before
 * anything can follow from it, and read back for a resume or a replay.
 */
export class Journal {
  readonly outcomes = new Outcomes();
  readonly decisions: Decisions = new Decisions(this);
  /** Whether a call of the run has failed, here or in an earlier try elsewhere. */
  hasFailures = false;
  private readonly inherited = new Map<Call, Outcome[]>();
  /** The keys of the notifies and events that are under way. */
  private readonly background = new Set<string>();
  private loading: Promise<void> | undefined;

  constructor(
    readonly recording?: Recording,
    readonly reporter?: Reporter,
  ) {}

  get mode(): JournalMode {
    return this.recording?.mode ?? "memory";
  }

  /** Answers the call if it has finished before. Otherwise it calls `proceed`, once the call has any approval it needs. */
  step(call: Call, payload: Json, proceed: Proceed): void {
    if (call.request.upstream) return void this.admit(call, payload, proceed);
    // The callee may change its payload, so the journal takes its own copy first.
    let input = JSON.stringify(payload);
    const caller = call.parent && this.callerOf(call.parent);
    const key = this.name(call, caller, payload, input);
    // The outcome of a run's first call is kept in the run's own record.
    const beginning = this.mode === "replay" ? undefined : caller?.begin(call);
    const go = (report: Report | undefined) => {
      const earlier = caller && this.recall(call, key, caller);
      if (earlier) {
        this.recording?.noteRecalled(earlier.step.key);
        caller.noteEdit(earlier.step);
        answer(call, earlier);
        return report?.(earlier);
      }
      if (call.request.detached && this.background.has(key)) return call.resolve(null);
      if (this.recording?.isStray(call, key, caller)) return;
      let hasBegun = false;
      let askedDigest: string | undefined;
      const outcome = () => {
        const made = outcomeOf(call, key, input, this.mode);
        if (askedDigest) made.step.askedDigest = askedDigest;
        caller?.noteEdit(made.step);
        return made;
      };
      call.beforeAnswer(() =>
        (hasBegun || isDecided(call)) && report && !(call.error && isInterruption(call.error))
          ? this.record(outcome(), call, report)
          : this.recording?.noteUnfinished(call, key, input),
      );
      this.admit(call, payload, (approved) => {
        hasBegun = true;
        if (approved !== payload) [input, askedDigest] = [JSON.stringify(approved), digestOf(payload)];
        if (call.request.detached) this.runInBackground(call, key);
        (this.reporter?.gate(call, proceed) ?? proceed)(approved);
      });
    };
    const ready = this.load() ?? this.recording?.storeHeard();
    if (!ready && !(beginning instanceof Promise)) return void go(beginning);
    Promise.all([beginning, ready])
      .then(([report]) => call.settled || go(report))
      .catch((error) => call.reject(ConclaveError.from(error, "UNAVAILABLE")));
  }

  /** If middleware fails after the plugin has had its effect, a retry gets the plugin's answer and does not run it. */
  innerStep(call: Call, payload: Json, proceed: Proceed): void {
    const outer = outerOf(call);
    const { key: outerKey } = this.callerOf(call);
    const keyOf = () => `${outerKey}/${digest(inputText(call))}`;
    const earlier = (this.hasFailures || this.loading) && this.outcomes.find(keyOf(), 0);
    if (earlier) return void answer(call, earlier);
    call.onSettle(() => {
      if (call.error || !hadEffects(call) || this.mode === "replay") return;
      const outcome = detach(outcomeOf(call, keyOf(), inputText(call), this.mode));
      const keep = ({ error }: Call) => {
        if (!error || this.outcomes.last(outcome.id)) return;
        this.hasFailures = true;
        this.outcomes.add(outcome);
        this.recording?.writeLater({ ...outcome, isInner: true });
      };
      for (let layer = call; layer !== outer; layer = layer.parent as Call) layer.parent?.onSettle(keep);
    });
    if (isApproved(outer) || !(call.approval || this.mustLoad)) proceed(payload);
    else this.admit(call, payload, proceed, keyOf());
  }

  /** Cancels a call's open requests, and gives the requests that follow the keys of its first try. */
  startOver(call: Call): void {
    const reason = new ConclaveError("CANCELLED", `cancelled because "${call.to}" crashed`);
    for (const child of [...(call.children ?? [])]) if (!child.request.detached && !child.settled) child.abort(reason);
    // As in a retry, an answer that may have caused the crash is asked for anew.
    for (const outcome of (call.callees as Caller | undefined)?.latestAnswers() ?? []) this.reopen(outcome);
    call.callees = undefined;
  }

  /** Takes note of a call that has failed, whether or not it was a `step`, so that a retry gets its key. */
  noteFailure(call: Call): void {
    this.hasFailures = true;
    this.keyOf(call);
  }

  /** Takes the calls that an earlier try finished in another process. They count after those that are stored. */
  adopt(progress: Outcome[]): void {
    const adopt = () => {
      this.outcomes.adopt(progress);
      for (const { step } of progress) this.decisions.adopt(step.decisions);
    };
    if (progress.length === 0) return;
    this.hasFailures = true;
    this.loading = this.load()?.then(adopt);
    if (this.loading) this.loading.catch(() => {});
    else adopt();
  }

  /** A call that takes over from an edited one gets the approver's input, and not the one that they refused. */
  inputOfTakeover({ parent, request }: Call, payload: Json): Json {
    const caller = parent?.callees as Caller | undefined;
    const keys = caller?.keysOf(request.step) ?? [];
    const edited = caller?.failedEdits?.find(
      (step) => keys.includes(step.key) && step.askedDigest === digestOf(payload),
    );
    return edited ? structuredClone(edited.input) : payload;
  }

  /** Gives a call the effects of the earlier calls that it takes over from. */
  inherit(call: Call, effects: Outcome[]): void {
    this.inherited.set(call, effects);
  }

  inheritedBy(call: Call): Outcome[] {
    const above = call.parent ? this.inheritedBy(call.parent) : [];
    const own = this.inherited.get(call);
    return own ? [...above, ...own] : above;
  }

  /** Keeps an outcome for a later try. */
  keep(outcome: Outcome): void {
    this.outcomes.add(outcome);
    this.reporter?.add(outcome);
  }

  /** Reads what earlier attempts have stored. A first attempt has nothing to wait for. */
  load(): Promise<void> | undefined {
    if (!this.mustLoad) return undefined;
    this.loading ??= this.recording?.read().then(({ outcomes, decisions }) => {
      for (const outcome of outcomes) this.outcomes.add(outcome);
      this.decisions.adopt(decisions);
    });
    return this.loading;
  }

  private get mustLoad(): boolean {
    return this.mode === "resume" || this.mode === "replay";
  }

  /** A call that repeats an inherited effect takes that effect's key, and with it its answer and its approval. */
  private name(call: Call, caller: Caller | undefined, payload: Json, input: string): string {
    if (call.request.takesOver && caller) {
      const effects = caller.keysOf(call.request.step).flatMap((key) => this.outcomes.effectsBelow(key));
      this.inherit(call, [...new Set(effects)]);
    }
    const isSame = ({ step }: Pick<Outcome, "step">) => isSameCall(step, call, payload);
    const effect = this.inherited.size ? this.inheritedBy(call).find(isSame) : undefined;
    if (effect && !effect.step.error) this.outcomes.add(effect);
    const first = this.recording ? ROOT_KEY : call.name();
    call.isJournalled = true;
    // A caller that tries a failed call again with its approver's input must get that call's idempotency key.
    const edited = caller?.failedEdits?.find((step) => step.label === labelOf(call) && isSame({ step }));
    const request = edited ? requestIn(edited.key) : requestOf(call, input);
    return call.name(caller?.name(call, request, effect?.step.key) ?? first);
  }

  /** In a run that is not recorded, calls skip the journal until it is needed. Such a call is named late. */
  keyOf(call: Call): string {
    const outer = outerOf(call);
    const key = outer.name();
    if (outer.parent && !outer.isJournalled) {
      outer.isJournalled = true;
      this.callerOf(outer.parent).name(outer, requestOf(outer, inputText(outer)), key);
    }
    return key;
  }

  private callerOf(call: Call): Caller {
    if (call.callees) return call.callees as Caller;
    const caller = new Caller(call, this.keyOf(call), (failure) => this.reopen(failure));
    call.callees = caller;
    for (const outcome of this.outcomes.takeStale(caller.key)) this.reopen(outcome);
    call.onSettle(({ error }) => {
      if (!error) this.outcomes.remove(caller.outcomes);
      for (const outcome of caller.objections()) this.outcomes.markStale(outcome);
    });
    return caller;
  }

  private recall(call: Call, key: string, caller: Caller): Outcome | undefined {
    const { outcomes, recording } = this;
    if (recording?.runsAgain(call)) return undefined;
    const found = outcomes.find(key, caller.failedTries(key));
    if (this.mode === "replay") return found ?? outcomes.last(key);
    if (this.mode !== "resume" || !call.request.isDecision) return found;
    const number = caller.countDecision(call);
    return found ?? recording?.nthDecision(parentKey(key), call.to, number);
  }

  /** Lets a call through once it has any approval that it needs. */
  private admit(call: Call, payload: Json, proceed: Proceed, key = call.key): void {
    const { recording } = this;
    const needsApproval = call.approval && !call.request.upstream?.isApproved;
    if (!needsApproval && !this.mustLoad) return void proceed(payload);
    if (!recording || key === undefined) return void (needsApproval ? call.reject(unrecorded(call)) : proceed(payload));
    const isReplay = this.mode === "replay";
    const run = async () => {
      const [, edited] = await Promise.all([this.load(), recording.admit(call, key, payload)]);
      if (call.settled) return;
      if (edited !== undefined) call.onSettle(() => call.setDetails({ ...call.details, approvedInput: edited }));
      const approved = edited === undefined ? payload : structuredClone(edited);
      if (!isReplay || call.request.upstream || recording.runsAgain(call)) return proceed(approved);
      // Another branch may have cut this call short, and gets the time to do so again.
      await nextTurn();
      throw new ConclaveError("CONFLICT", `run ${call.run.id} has no recorded reply from "${call.to}" to this input`);
    };
    run().catch((error) => call.reject(ConclaveError.from(error, "UNAVAILABLE")));
  }

  private runInBackground(call: Call, key: string): void {
    this.background.add(key);
    call.onSettle(() => this.background.delete(key));
  }

  private record(outcome: Outcome, call: Call, report: Report): Promise<void> | undefined {
    const parent = call.parent as Call;
    if (outcome.step.error && parent.error) outcome.step.isOpen = true;
    const kept = mayBeRetried(parent) && (parent.error || !parent.settled) ? detach(outcome) : undefined;
    if (kept) this.keep(kept);
    if (this.recording) return this.recording.write(kept ?? outcome, call, () => report(kept ?? outcome));
    report(kept ?? outcome);
    return outcome.step.isEffect ? this.reporter?.flush() : undefined;
  }

  private reopen(outcome: Outcome): void {
    if (outcome.step.isOpen) return;
    outcome.step.isOpen = true;
    this.recording?.writeLater(outcome);
    this.reporter?.add(outcome);
  }
}

function requestOf({ from, to, request: { step, operation } }: Call, input: string): string {
  return digest(JSON.stringify([from, to, step, operation]) + input);
}

/** Whether a call that never began has an outcome: its approver has rejected it, or has given its output. */
function isDecided({ error }: Call): boolean {
  return !error || error.code === "REJECTED";
}

/** Whether a call that the journal has let through was approved, here or by its sender's process. */
export function isApproved(call: Call): boolean {
  return call.approval || call.request.upstream?.isApproved === true;
}

export function unrecorded(call: Call): ConclaveError {
  return new ConclaveError("PERMISSION_DENIED", `"${call.to}" needs approval, which only a recorded run can wait for`);
}

/** Gives a run a journal that is stored. */
export function recordRun(run: Run, recording: Recording): void {
  run.journal = new Journal(recording);
}

export function recordingOf(run: Run): Recording | undefined {
  return findJournal(run)?.recording;
}

export function findJournal(run: Run): Journal | undefined {
  return run.journal as Journal | undefined;
}

/** A run that is not recorded gets its journal only when it first needs one. */
export function journalOf(run: Run): Journal {
  run.journal ??= new Journal(undefined, run.report && new Reporter(run.report));
  return run.journal as Journal;
}
