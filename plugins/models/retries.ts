import { setTimeout as sleep } from "node:timers/promises";
import { isRetryable } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import { backoff } from "../../protocol/util/backoff.js";
import { explain, type ModelIdentity } from "./failures.js";
import type { ModelSettings } from "./settings.js";

/** This ends the exchange with a server that refuses a request both with a field and without it. */
const MAX_ADAPTATIONS = 10;

export type Attempts<T> = {
  attempt(): PromiseLike<T>;
  mayRepeat?(): boolean;
  /** Adapts to a refusal. Returns true if the request is worth sending again at once. */
  adapt?(error: unknown): boolean;
};

export async function withRetries<T>(
  { attempt, adapt, mayRepeat = () => true }: Attempts<T>,
  identity: ModelIdentity,
  ctx: Context<ModelSettings>,
): Promise<T> {
  const { config, signal } = ctx;
  for (let failures = 0, adaptations = 0; ; ) {
    // Counting the step may have exceeded a budget.
    signal.throwIfAborted();
    try {
      return await attempt();
    } catch (thrown) {
      signal.throwIfAborted();
      if (mayRepeat() && adapt?.(thrown) && ++adaptations <= MAX_ADAPTATIONS) continue;
      const error = explain(thrown, identity);
      const pauses = { first: config.retryDelay, longest: config.maxRetryDelay, jitter: true };
      const wait = error.retryAfter ?? backoff(failures, pauses);
      const isTooLong = wait > config.maxRetryDelay || Date.now() + wait >= ctx.deadline;
      if (++failures > config.retries || isTooLong || !isRetryable(error) || !mayRepeat()) throw error;
      ctx.log.debug(`${error.message}; trying again in ${Math.round(wait)} ms`);
      // An abort ends the wait, and the next pass throws its reason.
      await sleep(wait, undefined, { signal }).catch(() => {});
    }
  }
}
