export const ERROR_CODES = [
  "INVALID_CONFIG",
  "INVALID_INPUT",
  "INVALID_OUTPUT",
  "NOT_FOUND",
  "PERMISSION_DENIED",
  "PLUGIN_FAILED",
  "PLUGIN_CRASHED",
  "TIMEOUT",
  "CANCELLED",
  "OVERLOADED",
  "RATE_LIMITED",
  "BUDGET_EXCEEDED",
  "HOP_LIMIT",
  "TOO_LARGE",
  "UNAVAILABLE",
  "PAUSED",
  "REJECTED",
  "CONFLICT",
] as const;

export type ErrorCode = (typeof ERROR_CODES)[number];

/** An error as it travels in a message or stands in a Result. */
export type ErrorData = {
  code: ErrorCode;
  message: string;
  /** Present when it overrides what the code implies. */
  retryable?: boolean;
  /** Milliseconds to wait before trying again. */
  retryAfter?: number;
};

export class ConclaveError extends Error {
  override readonly name = "ConclaveError";
  readonly code: ErrorCode;
  declare readonly retryable?: boolean;
  declare readonly retryAfter?: number;

  constructor(code: ErrorCode, message: string, options: Omit<Partial<ErrorData>, "code"> & ErrorOptions = {}) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause });
    this.code = code;
    if (options.retryable !== undefined) this.retryable = options.retryable;
    if (options.retryAfter !== undefined) this.retryAfter = options.retryAfter;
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
        retryable: typeof retryable === "boolean" ? retryable : undefined,
        retryAfter: Number.isFinite(retryAfter) ? retryAfter : undefined,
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
    return data;
  }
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
