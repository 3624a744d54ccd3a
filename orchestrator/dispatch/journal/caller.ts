import { setImmediate as nextTurn } from "node:timers/promises";
import type { Call } from "../../../protocol/call/call.js";
import { hadEffects } from "../../../protocol/call/replies.js";
import { causesOf, isInterruption } from "../../../protocol/errors.js";
import type { Outcome, Step } from "../../../protocol/wire/step.js";

/** Tells a `Caller` how one of its calls ended. */
export type Report = (outcome: Outcome) => void;

/** One distinct request of a caller. A try that failed gives its key back, so that a retry is the same step. */
type Occurrences = { count: number; freeKeys: string[] };

/**
 * The journal's view of one call that makes others. It names those calls, and knows which of their failures were
 * handled. A handled failure is never retried: if it then succeeded, the run would take another path and repeat what a
 * fallback or a later step has done.
 */
export class Caller {
  /** How its calls ended, in the order that it was told. */
  readonly outcomes: Outcome[] = [];
  /** Whether it has again made a call that was unfinished when the run paused. */
  hasRejoined = false;
  /** Its calls that an approver edited and that then failed. */
  failedEdits: Step[] | undefined;
  private readonly occurrences = new Map<string, Occurrences>();
  private readonly tries = new Map<string, number>();
  private readonly decisions = new Map<string, number>();
  private readonly keysByStep = new Map<string | undefined, string[]>();
  private readonly failures: { outcome: Outcome; error: unknown }[] = [];
  /** The number of failures that it had already seen when its last successful call began. */
  private handled = 0;
  /** The same number for each call that is still under way. */
  private readonly underWay = new Set<{ seen: number }>();
  /** How many outcomes came before its latest effect. They stand even if that was cut off, so that it keeps its key. */
  private beforeEffect = 0;

  /** `reopen` is given each failure that a retry or a resume should try again. */
  constructor(
    private readonly call: Call,
    readonly key: string,
    private readonly reopen: (failure: Outcome) => void,
  ) {
    call.onSettle(() => this.unhandled().forEach(reopen));
  }

  /** Names a call by what is asked and not by when, so that parallel branches get the same keys in any order. */
  name(child: Call, request: string, given?: string): string {
    const seen = this.occurrences.get(request) ?? { count: 0, freeKeys: [] };
    this.occurrences.set(request, seen);
    const number = given === undefined && seen.freeKeys.length === 0 ? seen.count++ : 0;
    const key = given ?? seen.freeKeys.pop() ?? `${this.key}/${request}${number ? `.${number}` : ""}`;
    if (!this.keysByStep.get(child.request.step)?.push(key)) this.keysByStep.set(child.request.step, [key]);
    child.onSettle(({ error }) => {
      if (hadEffects(child)) this.beforeEffect = this.outcomes.length;
      if (!error || isInterruption(error)) return;
      seen.freeKeys.push(key);
      this.tries.set(key, this.failedTries(key) + 1);
    });
    return key;
  }

  /** The keys of the calls that it has made under this `step`. */
  keysOf(step: string | undefined): string[] {
    return this.keysByStep.get(step) ?? [];
  }

  noteEdit(step: Step): void {
    if (step.askedDigest && step.error) this.failedEdits = [...(this.failedEdits ?? []), step];
  }

  /** How often its call with this key has failed. */
  failedTries(key: string): number {
    return this.tries.size ? (this.tries.get(key) ?? 0) : 0;
  }

  /** Gives the number of decisions that this callee has given it so far. */
  countDecision(child: Call): number {
    const { to } = child;
    child.onSettle(({ error }) => error || this.decisions.set(to, (this.decisions.get(to) ?? 0) + 1));
    return this.decisions.get(to) ?? 0;
  }

  /**
   * Notes that a call begins. After a failure the call waits one turn of the loop, since it may belong to another
   * branch, and the failure may be about to end the caller.
   */
  begin(child: Call): Report | Promise<Report> {
    const start = { seen: this.failures.length };
    const report: Report = (outcome) => {
      this.underWay.delete(start);
      this.outcomes.push(outcome);
      if (!outcome.step.error) this.handled = Math.max(this.handled, start.seen);
      else if (this.call.error) this.reopen(outcome);
      else this.failures.push({ outcome, error: child.error });
    };
    if (start.seen === this.handled) return report;
    return nextTurn().then(() => {
      this.underWay.add(start);
      return report;
    });
  }

  /**
   * The answers that it got after its last effect, if it failed though they all succeeded. It objected to one of
   * them, such as a model's malformed reply, so a retry that reused them would fail in the same way.
   */
  objections(): Outcome[] {
    const { call } = this;
    return !call.error || call.aborted || isInterruption(call.error) ? [] : this.latestAnswers();
  }

  /** The answers that it got after its last effect or failure. */
  latestAnswers(): Outcome[] {
    const { outcomes } = this;
    const last = outcomes.findLastIndex(({ step }) => step.error || !step.isRepeatable);
    return outcomes.slice(Math.max(last + 1, this.beforeEffect));
  }

  private unhandled(): Outcome[] {
    const { error } = this.call;
    if (!error || error.code === "PAUSED") return [];
    const handled = [...this.underWay].reduce((most, { seen }) => Math.max(most, seen), this.handled);
    const open = this.failures.slice(handled);
    if (open.length || isInterruption(error)) return open.map(({ outcome }) => outcome);
    // The caller may have tidied up first, and then passed a failure on.
    const causes = causesOf(error);
    return this.failures.filter((failure) => causes.has(failure.error)).map(({ outcome }) => outcome);
  }
}
