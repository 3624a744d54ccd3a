import { setImmediate as nextTurn } from "node:timers/promises";
import type { Call } from "../../protocol/call.js";
import { isInterruption } from "../../protocol/errors.js";
import type { Step } from "./records.js";

/** A step, and its key in the store. */
export type Filed = { id: string; step: Step };

/** Tells a caller how one of its calls ended. */
export type Hear = (outcome: Filed) => void;

/**
 * What one call has asked of others, and which of their failures it dealt with. Such a failure must stand: if it were
 * tried again and succeeded, the run would take another path, and do again what a fallback or a later step has done.
 */
export class Caller {
  /** How often each distinct call has been made. A try that failed gives its number back. */
  private readonly occurrences = new Map<string, { next: number; free: number[] }>();
  /** In the order that it heard of them. */
  private readonly failures: Filed[] = [];
  /** How many of them it had heard of when it made its latest call that succeeded, and each later one that is under way. */
  private gotPast = 0;
  private readonly underWay = new Set<{ known: number }>();

  /** `reopen` is given each failure that a resume should try again. */
  constructor(
    private readonly call: Call,
    private readonly reopen: (failure: Filed) => void,
  ) {
    call.onSettle(() => this.unhandled().forEach(reopen));
  }

  /** Names a call by what is asked and not by when, so that parallel branches get the same keys in any order. */
  name(child: Call, base: string): string {
    const seen = this.occurrences.get(base) ?? { next: 0, free: [] };
    this.occurrences.set(base, seen);
    const number = seen.free.pop() ?? seen.next++;
    child.onSettle(({ error }) => error && !isInterruption(error) && seen.free.push(number));
    return `${this.call.key}/${base}${number ? `.${number}` : ""}`;
  }

  /**
   * Notes that it makes a call. After a failure the call waits a moment: it may be another branch's, and the failure
   * about to end the caller.
   */
  ask(): Hear | Promise<Hear> {
    const next = { known: this.failures.length };
    const hear: Hear = (outcome) => {
      this.underWay.delete(next);
      if (!outcome.step.error) this.gotPast = Math.max(this.gotPast, next.known);
      else if (this.call.error) this.reopen(outcome);
      else this.failures.push(outcome);
    };
    if (next.known === this.gotPast) return hear;
    return nextTurn().then(() => {
      this.underWay.add(next);
      return hear;
    });
  }

  private unhandled(): Filed[] {
    const { error } = this.call;
    if (!error || error.code === "PAUSED") return [];
    const open = this.failures.slice(
      [...this.underWay].reduce((most, { known }) => Math.max(most, known), this.gotPast),
    );
    if (open.length || isInterruption(error)) return open;
    // It may have tidied up first, and then passed a failure on.
    return this.failures.filter(({ step }) => error.message.includes(step.error?.message as string)).slice(-1);
  }
}
