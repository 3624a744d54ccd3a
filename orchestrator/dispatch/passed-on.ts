import type { Call } from "../../protocol/call/call.js";
import { ConclaveError, causesOf, isRetryable } from "../../protocol/errors.js";

/**
 * A retryable error says that the plugin which threw it is safe to call again. It says nothing of a caller that passes
 * it on, whose own code may have paid by then.
 */
export class PassedOnErrors {
  private readonly received = new WeakMap<Call, ConclaveError[]>();

  /** Notes the failure of a call, which its caller is about to hear. */
  note({ parent, error }: Call): void {
    if (!parent?.isEffectful || !error || !isRetryable(error)) return;
    if (!this.received.get(parent)?.push(error)) this.received.set(parent, [error]);
  }

  /** The error that a call ends with. It is final if a plugin that is not idempotent has passed on a callee's. */
  review(call: Call, error: ConclaveError): ConclaveError {
    const received = call.servedBy && !call.aborted && isRetryable(error) && this.received.get(call);
    if (!received) return error;
    const causes = causesOf(error);
    const origin = received.find((each) => causes.has(each));
    const isOwnAdvice = error.retryable === true && !(origin?.retryable && origin.message === error.message);
    if (!origin || isOwnAdvice) return error;
    return new ConclaveError(error.code, error.message, { retryable: false, cause: error });
  }
}
