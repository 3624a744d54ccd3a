import type { Dispose } from "../plugin/context.js";

/**
 * Stands in for an AbortController and its signal where each run needs one, since those cost more than a call does. It
 * suits a few listeners.
 */
export class Stop {
  aborted = false;
  reason: unknown;
  #listeners: (() => void)[] = [];

  abort(reason?: unknown): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason;
    while (this.#listeners.length) this.#listeners.shift()?.();
  }

  listen(listener: () => void): Dispose {
    if (this.aborted) listener();
    else this.#listeners.push(listener);
    return () => {
      this.#listeners = this.#listeners.filter((each) => each !== listener);
    };
  }
}

export type Signal = AbortSignal | Stop;

const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/** Runs `listener` when `signal` aborts, or now if it has. Any number of them share one listener on the signal. */
export function whenAborted(signal: Signal, listener: () => void): Dispose {
  if (signal instanceof Stop) return signal.listen(listener);
  const shared = listeners.get(signal) ?? new Set();
  if (signal.aborted) listener();
  else if (listeners.has(signal)) shared.add(listener);
  else {
    listeners.set(signal, shared.add(listener));
    signal.addEventListener("abort", () => shared.forEach((each) => void each()), { once: true });
  }
  return () => shared.delete(listener);
}
