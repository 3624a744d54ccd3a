import { now } from "../../protocol/call/clock.js";
import { type ConclaveError, isRetryable } from "../../protocol/errors.js";
import { backoff } from "../../protocol/util/backoff.js";
import { whenAborted } from "../../protocol/util/signals.js";
import type { LaunchOptions } from "./options.js";

/** Between the tries of a run. */
export const PAUSE = { first: 1000, longest: 30_000 };

/** Decides whether a run that no client will ask for again is tried again, and waits until it is time. */
export async function pauseBeforeRetry(
  error: ConclaveError,
  tries: number,
  maxTries: number,
  { signal, deadline = Number.POSITIVE_INFINITY }: Pick<LaunchOptions, "signal" | "deadline">,
): Promise<boolean> {
  const pause = backoff(tries - 1, PAUSE);
  if (!isRetryable(error) || tries >= maxTries || now() + pause >= deadline) return false;
  await new Promise<void>((resolve) => {
    const timer = setTimeout(() => {
      unfollow?.();
      resolve();
    }, pause);
    // The next try then ends at once, as a cancellation.
    const unfollow = signal && whenAborted(signal, () => resolve(clearTimeout(timer)));
  });
  return true;
}
