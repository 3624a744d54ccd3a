import { z } from "zod";
import { ConclaveError, ERROR_CODES, isInterruption } from "../../protocol/errors.js";
import type { Context, Dispose, RequestOptions } from "../../protocol/plugin/context.js";
import { duration } from "../../protocol/settings/schemas.js";
import { backoff } from "../../protocol/util/backoff.js";
import { whenAborted } from "../../protocol/util/signals.js";

export const retrySettings = z.strictObject({
  /** The number of attempts after the first. */
  times: z.int().nonnegative().default(2),
  delay: duration.default(200),
  maxDelay: duration.default(30_000),
  on: z.array(z.enum(ERROR_CODES)).optional(),
});

/** Forwards a callee's chunks, and records whether any held text. After text, a retry would append a second answer. */
export class StreamWatch {
  hasSpoken = false;
  readonly stream: RequestOptions["stream"];

  constructor(ctx: Context, streams = true) {
    if (!streams || !ctx.streaming) return;
    this.stream = (chunk) => {
      if (chunk.type === "text") this.hasSpoken = true;
      return ctx.write(chunk);
    };
  }
}

/** Waits, unless the call is aborted first. */
export function wait(ms: number, signal: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout;
  let unfollow: Dispose;
  return new Promise<void>((resolve, reject) => {
    timer = setTimeout(resolve, ms);
    unfollow = whenAborted(signal, () => reject(signal.reason));
  }).finally(() => {
    clearTimeout(timer);
    unfollow();
  });
}

/**
 * Calls until it succeeds, with a doubling, jittered delay. It never waits for a try that would miss the deadline,
 * and stops waiting when `owner.signal` aborts.
 */
export async function attempt<T>(
  call: () => Promise<T>,
  { times, delay, maxDelay }: z.output<typeof retrySettings>,
  ctx: Context,
  watch: StreamWatch,
  isWanted: (error: ConclaveError) => boolean,
  owner: { signal: AbortSignal } = ctx,
): Promise<T> {
  for (let retries = 0; ; retries++) {
    try {
      return await call();
    } catch (thrown) {
      const error = ConclaveError.from(thrown);
      const { code, retryAfter = 0 } = error;
      if (isInterruption(error) || !isWanted(error)) throw error;
      if (retries >= times || watch.hasSpoken || retryAfter > maxDelay) throw error;
      const pause = backoff(retries, { first: delay, longest: maxDelay, jitter: true });
      const ms = Math.ceil(Math.max(pause, retryAfter));
      if (Date.now() + ms >= ctx.deadline) throw error;
      ctx.log.debug({ code, retry: retries + 1, ms }, `retrying after: ${error.message}`);
      await wait(ms, owner.signal);
    }
  }
}
