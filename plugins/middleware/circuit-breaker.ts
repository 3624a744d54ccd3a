import { z } from "zod";
import { ConclaveError, ERROR_CODES } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { duration } from "../../protocol/settings/schemas.js";

/** Each change of state makes a new object, so a slow call that began before the change cannot affect the new state. */
type Circuit = { state: "closed"; failures: number } | { state: "open"; until: number } | { state: "probing" };

export default definePlugin({
  description: "Stops calling a plugin that keeps failing, until it has had time to recover",
  config: z.strictObject({
    failures: z.int().positive().default(5),
    cooldown: duration.default(30_000),
    on: z
      .array(z.enum(ERROR_CODES))
      .default(["PLUGIN_FAILED", "PLUGIN_CRASHED", "INVALID_OUTPUT", "TIMEOUT", "UNAVAILABLE"]),
  }),
  setup: () => new Map<string | undefined, Circuit>(),
  async execute(input, ctx) {
    if (ctx.replaying) return ctx.next(input);
    const { target, self: circuits } = ctx;
    const { failures, cooldown, on } = ctx.config;
    const before = circuits.get(target) ?? { state: "closed", failures: 0 };
    const rest = before.state === "open" ? Math.ceil(before.until - performance.now()) : 0;
    if (rest > 0 || before.state === "probing") {
      const message = `"${target}" keeps failing, so its circuit breaker is open`;
      throw new ConclaveError("UNAVAILABLE", message, { retryAfter: rest > 0 ? rest : undefined });
    }
    const circuit: Circuit = before.state === "open" ? { state: "probing" } : before;
    circuits.set(target, circuit);

    try {
      const output = await ctx.next(input);
      if (circuit.state === "closed") circuit.failures = 0;
      else {
        circuits.delete(target);
        ctx.log.info({ target }, "circuit closed");
      }
      return output;
    } catch (thrown) {
      const { code } = ConclaveError.from(thrown);
      if (circuits.get(target) !== circuit) throw thrown;
      // An error of another kind says nothing of the plugin's health: if this was the probe, the next call is.
      if (!on.includes(code)) circuits.set(target, before);
      else if (circuit.state === "probing" || ++circuit.failures >= failures) {
        circuits.set(target, { state: "open", until: performance.now() + cooldown });
        ctx.log.warn({ target, code, cooldown }, "circuit opened");
      }
      throw thrown;
    }
  },
});
