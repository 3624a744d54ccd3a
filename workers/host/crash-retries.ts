import { Crash } from "./failure.js";

/** A call is given up after three crashes, or nine kills that came from outside. */
const MAX_STRIKES = 9;
const STRIKES_PER_CRASH = 3;

/** Runs an idempotent plugin's calls again when their worker has crashed under them. */
export class CrashRetries {
  private lastTries: Promise<unknown> = Promise.resolve();
  private isStopped = false;

  /** Throws `error`, unless it is a crash after which the call may run `again`. */
  async after<T>(error: unknown, again: () => Promise<T>): Promise<T> {
    for (let strikes = 0, last = error; ; ) {
      if (!(last instanceof Crash && last.retryable) || this.isStopped) throw last;
      const { outside } = last.ending;
      strikes += outside ? 1 : STRIKES_PER_CRASH;
      if (strikes >= MAX_STRIKES) throw last;
      try {
        if (outside || strikes <= STRIKES_PER_CRASH) return await again();
        // One of the calls that have crashed twice is probably the cause, so they take their last try one at a time.
        const alone = this.lastTries.then(again);
        this.lastTries = Promise.allSettled([alone]).then(() => {});
        return await alone;
      } catch (next) {
        last = next;
      }
    }
  }

  stop(): void {
    this.isStopped = true;
  }
}
