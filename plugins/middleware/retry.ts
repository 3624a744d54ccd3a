import { ConclaveError, isRetryable } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { attempt, retrySettings, StreamWatch } from "./attempts.js";

export default definePlugin({
  description: "Tries a call again when its error may pass",
  config: retrySettings,
  async execute(input, ctx) {
    const { on } = ctx.config;
    const watch = new StreamWatch(ctx);
    // An error with `tries` was given up on further in. Trying it again would multiply the tries at each depth.
    const isWanted = (error: ConclaveError) =>
      (on ? on.includes(error.code) : isRetryable(error)) && error.tries === undefined;
    let tries = 0;
    const call = () => {
      tries++;
      return ctx.next(input, { stream: watch.stream });
    };
    try {
      return await attempt(call, ctx.config, ctx, watch, isWanted);
    } catch (thrown) {
      const error = ConclaveError.from(thrown);
      if (tries === 1 || !isWanted(error)) throw error;
      const message = `${error.message} (tried ${tries} times)`;
      throw new ConclaveError(error.code, message, { ...error.toJSON(), tries, cause: error });
    }
  },
});
