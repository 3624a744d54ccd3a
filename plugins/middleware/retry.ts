import { ConclaveError, isRetryable } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { attempt, retrySettings, StreamWatch } from "./attempts.js";
import { reword } from "./reword.js";

/** This marker stays in an error's message across callers and placements, so that nested retries do not multiply. */
const GAVE_UP = / \(tried \d+ times\)/;

export default definePlugin({
  description: "Tries a call again when its error may pass",
  config: retrySettings,
  async execute(input, ctx) {
    const { on } = ctx.config;
    const watch = new StreamWatch(ctx);
    const isWanted = (error: ConclaveError) =>
      (on ? on.includes(error.code) : isRetryable(error)) && !GAVE_UP.test(error.message);
    let tries = 0;
    const call = () => {
      tries++;
      return ctx.next(input, { stream: watch.stream });
    };
    try {
      return await attempt(call, ctx.config, ctx, watch, isWanted);
    } catch (thrown) {
      const error = ConclaveError.from(thrown);
      throw tries > 1 && isWanted(error) ? reword(error, `${error.message} (tried ${tries} times)`) : error;
    }
  },
});
