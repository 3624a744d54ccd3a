import type { FastifyReply } from "fastify";
import { ConclaveError, type ErrorCode, type ErrorData, isRetryable } from "../protocol/errors.js";

/** A refusal whose status does not follow from its code. */
export class HttpError extends ConclaveError {
  constructor(
    readonly statusCode: number,
    code: ErrorCode,
    message: string,
  ) {
    super(code, message);
  }
}

const STATUS: Record<ErrorCode, number> = {
  PAUSED: 202,
  INVALID_INPUT: 400,
  NOT_FOUND: 404,
  CANCELLED: 409,
  CONFLICT: 409,
  TOO_LARGE: 413,
  BUDGET_EXCEEDED: 422,
  REJECTED: 422,
  RATE_LIMITED: 429,
  HOP_LIMIT: 500,
  INVALID_CONFIG: 500,
  INVALID_OUTPUT: 500,
  PERMISSION_DENIED: 500,
  PLUGIN_CRASHED: 500,
  PLUGIN_FAILED: 500,
  OVERLOADED: 503,
  UNAVAILABLE: 503,
  TIMEOUT: 504,
};

export const statusOf = ({ code }: ErrorData): number => STATUS[code];

/** A run's NOT_FOUND, such as a missing route, must not become a 404, which would suggest a wrong URL. */
export const statusOfRun = (error: ErrorData): number => (error.code === "NOT_FOUND" ? 422 : statusOf(error));

/** Whether HTTP clients commonly send a request again when it gets this status. */
export const invitesRetry = (status: number): boolean => status === 429 || status >= 500;

/** Sets the status, and says whether to try again. */
export function fail(
  reply: FastifyReply,
  error: ErrorData,
  status: number,
  mayRetry = isRetryable(error),
): FastifyReply {
  if (mayRetry) reply.header("retry-after", Math.max(1, Math.ceil((error.retryAfter ?? 0) / 1000)));
  return reply.code(status).header("x-should-retry", String(mayRetry));
}
