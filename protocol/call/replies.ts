import { ConclaveError, dataWithCause, isInterruption } from "../errors.js";
import type { Reply, Result, Usage } from "../plugin/context.js";
import type { Call } from "./call.js";

export function usageOf({ spent }: Call): Usage {
  if (!spent) return { inputTokens: 0, outputTokens: 0 };
  const { inputTokens, outputTokens, cost } = spent;
  return cost ? { inputTokens, outputTokens, cost } : { inputTokens, outputTokens };
}

/** What `ctx.ask` gives. */
export function replyOf(call: Call): Reply {
  const { error, output, details = {} } = call;
  const usage = usageOf(call);
  return error ? { ok: false, error: dataWithCause(error), details, usage } : { ok: true, output, details, usage };
}

/** What `app.run` gives, from the run's first call. */
export function resultOf(call: Call): Result {
  const { error, output, details = {} } = call;
  const [runId, usage] = [call.run.id, usageOf(call)];
  if (!error) return { runId, ok: true, output, details, usage };
  // Whoever tries again starts a new run, which would repeat this one's effects.
  const isFinal = call.hasEffectsBelow && !isInterruption(error);
  const told = isFinal ? new ConclaveError(error.code, error.message, { retryable: false, tries: error.tries }) : error;
  return { runId, ok: false, error: told.toJSON(), details, usage };
}

/** The Result of a run that made no call. */
export function failure(runId: string, error: ConclaveError): Result {
  return { runId, ok: false, error: error.toJSON(), details: {}, usage: { inputTokens: 0, outputTokens: 0 } };
}

/** Whether a call to a plugin that is not idempotent has finished, was cut off while it ran, or says it may have acted. */
export function tookEffect({ isEffectful, runningAt, error, aborted }: Call): boolean {
  if (!isEffectful || runningAt === undefined) return false;
  if (!error || aborted) return true;
  return error.code === "PLUGIN_CRASHED" || error.code === "INVALID_OUTPUT" || error.retryable === false;
}

export function hadEffects(call: Call): boolean {
  return call.hasEffectsBelow || tookEffect(call);
}
