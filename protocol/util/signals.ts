import type { Dispose } from "../plugin/context.js";

const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/** Runs `listener` when `signal` aborts, or now if it has. Any number of them share one listener on the signal. */
export function whenAborted(signal: AbortSignal, listener: () => void): Dispose {
  const shared = listeners.get(signal) ?? new Set();
  if (signal.aborted) listener();
  else if (listeners.has(signal)) shared.add(listener);
  else {
    listeners.set(signal, shared.add(listener));
    signal.addEventListener("abort", () => shared.forEach((each) => void each()), { once: true });
  }
  return () => shared.delete(listener);
}
