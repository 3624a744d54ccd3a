import type { Call } from "../../protocol/call/call.js";
import { tookEffect } from "../../protocol/call/replies.js";
import type { Run } from "../../protocol/call/run.js";
import { type ConclaveError, causesOf, isRetryable } from "../../protocol/errors.js";

/**
 * A retryable error says that the plugin which threw it is safe to call again. It says nothing of a caller that passes
 * it on, whose own code may have paid by then.
 */
export class RetryAdvice {
  private readonly received = new WeakMap<Call, ConclaveError[]>();
  /** The runs in which a plugin that is not idempotent broke or was cut off, perhaps after its effect. */
  private readonly doubtful = new WeakSet<Run>();

  /** Notes the failure of a call, which its caller is about to hear. */
  note(call: Call): void {
    const { run, parent, error, isEffectful, runningAt } = call;
    if (tookEffect(call) && error?.code !== "PAUSED") this.doubtful.add(run);
    const hasBroken = error?.code === "PLUGIN_FAILED" || error?.code === "TIMEOUT";
    if (isEffectful && runningAt !== undefined && hasBroken && !isRetryable(error)) this.doubtful.add(run);
    if (!parent?.isEffectful || !error || !isRetryable(error)) return;
    if (!this.received.get(parent)?.push(error)) this.received.set(parent, [error]);
  }

  /** Whether a plugin that is not idempotent is failing with a callee's retryable error. */
  isPassedOn(call: Call, error: ConclaveError): boolean {
    const received = call.servedBy && !call.aborted && isRetryable(error) && this.received.get(call);
    if (!received) return false;
    const causes = causesOf(error);
    const origin = received.find((each) => causes.has(each));
    const isOwnAdvice = error.retryable === true && !(origin?.retryable && origin.message === error.message);
    return origin !== undefined && !isOwnAdvice;
  }

  /** Whether this error would invite a new run, though a plugin of this one may have had its effect. */
  endsDoubtfulRun(call: Call, error: ConclaveError): boolean {
    if (call.parent || call.request.upstream || !isRetryable(error)) return false;
    return this.doubtful.has(call.run) || cutsOffEffect(call);
  }
}

/** Whether an effect is under way below a call, and so will be cancelled when that ends. */
function cutsOffEffect({ children = [] }: Call): boolean {
  return children.some(
    (child) =>
      !child.settled &&
      !child.request.detached &&
      ((child.isEffectful && child.runningAt !== undefined) || cutsOffEffect(child)),
  );
}
