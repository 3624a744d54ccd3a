// What a customer may be shown. Each function copies the fields that are safe, so a new field is hidden until named here.
import type { ConversationMessage, RunOptions } from "../../index.js";
import type { ConclaveError, ErrorCode, ErrorData } from "../../protocol/errors.js";
import { isJsonObject, type JsonObject } from "../../protocol/json.js";
import type { Chunk, Result } from "../../protocol/plugin/context.js";
import { HttpError, statusOf } from "../errors.js";
import type { ActiveRun } from "../repeats.js";
import { type Caller, hasRole } from "./caller.js";

const FAILED = "the request could not be completed";
const MESSAGES: Partial<Record<ErrorCode, string>> = {
  INVALID_INPUT: "the request was not understood",
  TOO_LARGE: "the request or its answer is too large",
  TIMEOUT: "the request took too long",
  CANCELLED: "the request was cancelled",
  OVERLOADED: "the service is busy",
  RATE_LIMITED: "the service is busy",
  UNAVAILABLE: "the service is not available just now",
  BUDGET_EXCEEDED: "the request passed its budget",
  PAUSED: "the request is waiting",
  REJECTED: "the request was declined",
  CONFLICT: "the request is under way or cannot continue, or its key was used for another",
};

/** An error's message may quote a tool, a path or an approver, so a customer gets only what its code says. */
export function visibleError(caller: Caller, error: ErrorData): ErrorData {
  if (hasRole(caller, "staff")) return error;
  const { code, retryable, retryAfter } = error;
  return { code, message: MESSAGES[code] ?? FAILED, retryable, retryAfter };
}

/** A refusal says what is wrong with the request, unless the fault is the server's. */
export function visibleRefusal(caller: Caller, error: ConclaveError): ErrorData {
  return statusOf(error) < 500 || error instanceof HttpError ? error.toJSON() : visibleError(caller, error.toJSON());
}

export function visibleResult(caller: Caller, result: Result): Result {
  if (hasRole(caller, "staff")) return result;
  const { inputTokens, outputTokens } = result.usage;
  const shared = { runId: result.runId, details: questionsIn(result.details), usage: { inputTokens, outputTokens } };
  return result.ok
    ? { ...shared, ok: true, output: result.output }
    : { ...shared, ok: false, error: visibleError(caller, result.error) };
}

function questionsIn({ approvals, questions, refused }: JsonObject): JsonObject {
  const own = (Array.isArray(questions) ? questions : []).filter(isJsonObject).filter(({ to }) => to === "user");
  const shown = own.map(({ id, text, schema }) => ({ id, text, to: "user", ...(schema ? { schema } : {}) }));
  if (shown.length > 0) return { questions: shown as JsonObject[], ...(refused ? { refused } : {}) };
  // An empty list tells nothing of the staff's work, and keeps the customer from being told to wait for an approval.
  return Array.isArray(approvals) && approvals.length === 0 ? { approvals: [] } : {};
}

/** Text, and bare markers where a tool was called or another agent took over, since a reader breaks the text there. */
export function visibleChunks(caller: Caller, onChunk: RunOptions["onChunk"]): RunOptions["onChunk"] {
  if (!onChunk || hasRole(caller, "staff")) return onChunk;
  return ({ type, text = "" }) => {
    if (type === "text") return onChunk({ type, text });
    return type === "tool-call" || type === "reroute" ? onChunk({ type } as Chunk) : undefined;
  };
}

export function visibleRun(caller: Caller, active: ActiveRun): ActiveRun {
  if (hasRole(caller, "staff")) return active;
  return { ...active, result: active.result.then((result) => visibleResult(caller, result)) };
}

export function visibleMessage(caller: Caller, message: ConversationMessage): ConversationMessage {
  if (hasRole(caller, "staff")) return message;
  const { id, role, content, at, runId, status, error } = message;
  return { id, role, content, at, runId, status, error: error && visibleError(caller, error) };
}
