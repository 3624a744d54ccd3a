import { setImmediate as nextTurn } from "node:timers/promises";
import type { Call } from "../../protocol/call.js";
import { isInterruption } from "../../protocol/errors.js";
import type { Step } from "./records.js";

/** A step, and its key in the store. */
export type Filed = { id: string; step: Step };

/** Tells a caller how one of its calls ended. It is awaited before the answer is delivered. */
export type Hear = (outcome: Filed) => void | Promise<void>;

/**
 * What one call has asked of others, and which of their failures it dealt with. Such a failure must stand: if it were
 * tried again and succeeded, the run would take another path, and do again what a fallback or a later step has done.
 */
export class Caller {
  /** How often each distinct call has been made. A try that failed gives its number back. */
  private readonly occurrences = new Map<string, { next: number; free: number[] }>();
  /** In the order that it heard of them. */
  private readonly failures: Filed[] = [];
  /** How many of them it had heard of when it made its latest call, and its latest that succeeded. */
  private movedOnFrom = 0;
  private gotPast = 0;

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

  /** Notes that it makes a call. */
  ask(): Hear {
    const known = this.failures.length;
    this.movedOnFrom = known;
    return (outcome) => {
      if (!outcome.step.error) return known > this.gotPast ? this.getPast(known) : undefined;
      if (this.call.error) this.reopen(outcome);
      else this.failures.push(outcome);
    };
  }

  /** A failure that is about to end the caller gets the time to, since another branch may have made this call. */
  private async getPast(count: number): Promise<void> {
    await nextTurn();
    this.gotPast = Math.max(this.gotPast, count);
  }

  private unhandled(): Filed[] {
    const { error } = this.call;
    if (!error || error.code === "PAUSED") return [];
    if (isInterruption(error)) return this.failures.slice(this.movedOnFrom);
    if (this.gotPast < this.failures.length) return this.failures.slice(this.gotPast);
    // It may have tidied up first, and then passed a failure on.
    return this.failures.filter(({ step }) => error.message.includes(step.error?.message as string)).slice(-1);
  }
}
