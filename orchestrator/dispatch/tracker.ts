import type { Secrets } from "../../config/secrets.js";
import type { Call, Tracker } from "../../protocol/call/call.js";
import { tookEffect } from "../../protocol/call/replies.js";
import { ConclaveError, causesOf, isInterruption } from "../../protocol/errors.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Slot } from "../lifecycle/slot.js";
import type { Logger } from "../log.js";
import type { InFlight } from "./in-flight.js";
import { findJournal, journalOf } from "./journal/journal.js";
import { asEffect } from "./journal/steps.js";
import type { Leftovers } from "./leftovers.js";
import { RetryAdvice } from "./retry-advice.js";

export interface CallTrackerDeps {
  registry: Pick<Registry, "slots" | "makesCalls">;
  inFlight: InFlight;
  leftovers: Leftovers;
  secrets: Secrets;
  log: Logger;
}

/** The bookkeeping at the end of every call: its effects, its plugin's totals, the log, and what it left running. */
export class CallTracker implements Tracker {
  private readonly logged = new WeakSet<ConclaveError>();
  private readonly advice = new RetryAdvice();

  constructor(private readonly deps: CallTrackerDeps) {}

  watch(call: Call): void {
    this.deps.inFlight.add(call);
  }

  review(call: Call, error: ConclaveError): ConclaveError {
    const isPassedOn = this.advice.isPassedOn(call, error);
    if (isPassedOn) {
      const fix = "set idempotent: true if its own code has no effect";
      this.deps.log.warn({ plugin: call.to, run: call.run.id }, `the error that it passed on is final; ${fix}`);
    }
    const isFinal = isPassedOn || this.advice.endsDoubtfulRun(call, error);
    return this.redact(
      isFinal ? new ConclaveError(error.code, error.message, { retryable: false, cause: error }) : error,
    );
  }

  private redact(error: ConclaveError): ConclaveError {
    const message = this.deps.secrets.redact(error.message);
    if (message === error.message) return error;
    // The new error keeps the callees' errors, which are redacted already, but no stack that could hold the secret.
    const cause = [...causesOf(error)].find((each) => each !== error && this.logged.has(each as ConclaveError));
    return new ConclaveError(error.code, message, { ...error.toJSON(), cause });
  }

  settled(call: Call): Promise<void> | undefined {
    const { error, parent, run, request } = call;
    this.deps.inFlight.delete(call);
    // Only its answer tells of the effects below a call to another process, so one that is cut off may hide some.
    if (error && call.isAway && this.deps.registry.makesCalls(call.to)) call.noteEffectBelow();
    if (tookEffect(call)) parent?.noteEffectBelow();
    if (run.effects && !request.layer && tookEffect(call)) run.effects.push(asEffect(call));
    if (error) this.advice.note(call);
    if (error && parent && (call.key || findJournal(run))) journalOf(run).noteFailure(call);
    // The innermost layer is the same call as the outer one, which is the one that counts.
    if (!request.layer || request.layer.rest) this.count(call);
    else if (call.runningAt && !request.layer.outer.runningAt) request.layer.outer.begin(call.runningAt);
    return !error && call.children?.length ? this.deps.leftovers.stop(call) : undefined;
  }

  private count(call: Call): void {
    const slot = this.deps.registry.slots.get(call.to);
    const { error, clock, endedAt = clock.startedAt, runningAt = endedAt } = call;
    if (slot) {
      const { stats } = slot;
      stats.calls++;
      stats.waitTime += runningAt - clock.startedAt;
      stats.runTime += endedAt - runningAt;
      if (error && error.code !== "PAUSED") stats.errors++;
      if (!error) slot.failuresInARow = 0;
      else if (!isInterruption(error) && error.code !== "REJECTED") {
        slot.failuresInARow++;
        slot.lastError = { code: error.code, message: error.message, at: Date.now() };
      }
    }
    if (error || slot?.version.logsCalls) this.log(call, slot, endedAt - clock.startedAt);
  }

  /** A failure is a warning where it began, and a debug line in each caller that it passes through. */
  private log({ error, run }: Call, slot: Slot | undefined, duration: number): void {
    const log = slot?.version.log ?? this.deps.log;
    const fields = { run: run.id, duration: Math.round(duration * 100) / 100 };
    if (!error) return void log.debug(fields, "call finished");
    // The deploy has logged a failure to load.
    const isStartFailure = error === slot?.version.failure || undefined;
    const failedToLoad = isStartFailure && !slot?.version.instance;
    const isNew =
      !failedToLoad &&
      !this.logged.has(error) &&
      !this.logged.has(error.cause as ConclaveError) &&
      error.code !== "CANCELLED" &&
      error.code !== "PAUSED";
    this.logged.add(error);
    const stack = error.code === "PLUGIN_FAILED" && isNew ? (error.cause as Error | undefined)?.stack : undefined;
    log[isNew ? "warn" : "debug"]({ ...fields, code: error.code, isStartFailure, stack }, error.message);
  }
}
