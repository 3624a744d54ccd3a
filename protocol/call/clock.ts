import { performance } from "node:perf_hooks";

const { timeOrigin } = performance;

/** Milliseconds since the epoch, from a clock that never steps back. */
export const now = (): number => timeOrigin + performance.now();

/** A call's time limit. All times are in milliseconds. */
export class Clock {
  readonly startedAt = now();
  #deadline: number;
  #ceiling: number | undefined;
  /** Time spent queued or starting the plugin, which the callee's own timeout excludes. */
  #waited = 0;

  constructor(deadline: number) {
    this.#deadline = deadline;
  }

  get deadline(): number {
    return this.#deadline;
  }

  /** The deadline that the callers set, without the callee's own timeout. */
  get ceiling(): number {
    return this.#ceiling ?? this.#deadline;
  }

  /** How long the call may run. */
  get allowed(): number {
    return Math.max(0, Math.round(this.#deadline - this.startedAt - this.#waited));
  }

  /** Shortens the deadline, and never lengthens it. */
  limit(timeout: number): void {
    if (this.startedAt + timeout < this.#deadline) this.#deadline = this.startedAt + timeout;
  }

  /** Applies the callee's own timeout, which unlike a caller's limit stops while the call waits. */
  limitRunning(timeout: number): void {
    this.#ceiling = this.#deadline;
    this.limit(timeout);
  }

  /** Lifts the deadline to `ceiling`, and gives the function that restores it, later by the time that has elapsed. */
  pause(ceiling: number): (elapsed: number) => void {
    const deadline = this.#deadline;
    this.#deadline = ceiling;
    return (elapsed) => {
      const waited = Math.min(ceiling - deadline, elapsed);
      this.#deadline = deadline + waited;
      this.#waited += waited;
    };
  }
}
