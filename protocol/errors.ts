import { ERROR_CODES, type ErrorCode } from "./wire/error-codes.js";
import type { ErrorData } from "./wire/values.js";

export { ERROR_CODES, type ErrorCode, type ErrorData };

export class ConclaveError extends Error {
  override readonly name = "ConclaveError";
  readonly code: ErrorCode;
  declare readonly retryable?: boolean;
  declare readonly retryAfter?: number;
  declare readonly tries?: number;

  constructor(code: ErrorCode, message: string, options: Omit<Partial<ErrorData>, "code"> & ErrorOptions = {}) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause });
    // A plugin may pass anything here, and only what fits the schema can leave its process.
    const { retryable, retryAfter, cause, tries = cause ? triesOf(cause) : undefined } = options;
    this.code = ERROR_CODES.includes(code) ? code : "PLUGIN_FAILED";
    if (typeof retryable === "boolean") this.retryable = retryable;
    if (Number.isFinite(retryAfter)) this.retryAfter = Math.max(0, retryAfter as number);
    if (tries && tries > 0 && Number.isSafeInteger(tries)) this.tries = tries;
  }

  /** Gives any thrown value a code. It goes by shape, since a plugin may carry its own copy of this package. */
  static from(thrown: unknown, fallback: ErrorCode = "PLUGIN_FAILED"): ConclaveError {
    if (thrown instanceof ConclaveError) return thrown;
    try {
      const { code, message, retryable, retryAfter, cause } = Object(thrown) as Partial<ErrorData> & { cause?: Error };
      const text = String(message || (typeof thrown === "object" ? JSON.stringify(thrown) : thrown));
      // Node's "fetch failed" says nothing without its cause.
      const detail = text === "fetch failed" && cause?.message ? `: ${cause.message}` : "";
      return new ConclaveError(code && ERROR_CODES.includes(code) ? code : fallback, text + detail, {
        retryable,
        retryAfter,
        cause: thrown,
      });
    } catch {
      return new ConclaveError(fallback, "a value was thrown that cannot be read");
    }
  }

  toJSON(): ErrorData {
    const data: ErrorData = { code: this.code, message: this.message };
    if (this.retryable !== undefined) data.retryable = this.retryable;
    if (this.retryAfter !== undefined) data.retryAfter = this.retryAfter;
    if (this.tries !== undefined) data.tries = this.tries;
    return data;
  }
}

/** An error inherits `tries` from its causes, so that wrapping a failure does not get it retried all over again. */
function triesOf(cause: unknown): number | undefined {
  for (const each of causesOf(cause)) {
    const { code, tries } = Object(each) as ErrorData;
    if (tries !== undefined && ERROR_CODES.includes(code)) return tries;
  }
  return undefined;
}

/** Whether the same call may succeed later, and repeating it is safe. */
export function isRetryable({ code, retryable }: ErrorData): boolean {
  return retryable ?? (code === "OVERLOADED" || code === "RATE_LIMITED" || code === "UNAVAILABLE");
}

/** Whether the run is being stopped. A coordinator passes such an error up: it does not retry, skip or fall back. */
export function isInterruption({ code, retryable }: ErrorData): boolean {
  // An agent that runs out of its own `maxSteps` says `retryable: false`. It has failed, and the run goes on.
  return code === "CANCELLED" || code === "PAUSED" || (code === "BUDGET_EXCEEDED" && retryable !== false);
}

/** An error as data, which keeps the error as a hidden `cause`: whoever throws it on can then be traced to it. */
export function dataWithCause(error: ConclaveError): ErrorData {
  return Object.defineProperty(error.toJSON(), "cause", { value: error });
}

/** An error, its `cause`, and so on, with the members of any AggregateError among them. */
export function causesOf(error: unknown): Set<unknown> {
  const causes = new Set([error]);
  for (const each of causes) {
    const { cause, errors } = Object(each) as AggregateError;
    for (const inner of [cause, ...(Array.isArray(errors) ? errors : [])]) if (inner) causes.add(inner);
  }
  return causes;
}
