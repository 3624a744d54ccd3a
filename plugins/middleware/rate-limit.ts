import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { duration, period } from "../../protocol/settings/schemas.js";
import { wait } from "./attempts.js";
import { Scope, scopeKey } from "./scope.js";

const SWEEP_INTERVAL = 10_000;

/**
 * A ring buffer of the start times, past or reserved, of the last `limit` calls. Unlike a token bucket, it is exact.
 */
type Window = { starts: number[]; oldest: number; latest: number };

export default definePlugin({
  description: "Lets at most so many calls start in any period",
  config: z.strictObject({
    limit: z.int().positive(),
    per: period.default(1000),
    scope: Scope.default("everyone"),
    maxWait: duration.optional(),
  }),
  setup(ctx) {
    const windows = new Map<string, Window>();
    ctx.every(SWEEP_INTERVAL, () => {
      const expired = performance.now() - ctx.config.per;
      for (const [key, { latest }] of windows) if (latest <= expired) windows.delete(key);
    });
    return windows;
  },
  async execute(input, ctx) {
    if (ctx.replaying) return ctx.next(input);
    const { limit, per, scope, maxWait = 0 } = ctx.config;
    const key = scopeKey(ctx, scope);
    const window = ctx.self.get(key) ?? { starts: [], oldest: 0, latest: 0 };
    const now = performance.now();
    const start = Math.max(now, (window.starts[window.oldest] ?? -Infinity) + per);
    const delay = Math.ceil(start - now);
    if (delay > 0 && (delay > maxWait || Date.now() + delay >= ctx.deadline)) {
      const message = `"${ctx.target}" is limited to ${limit} calls in ${per} ms; try again in ${delay} ms`;
      throw new ConclaveError("RATE_LIMITED", message, { retryAfter: delay });
    }
    window.starts[window.oldest] = window.latest = start;
    window.oldest = (window.oldest + 1) % limit;
    ctx.self.set(key, window);
    if (delay > 0) await wait(delay, ctx.signal);
    return ctx.next(input);
  },
});
