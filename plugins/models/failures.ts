import type { APICallError } from "@ai-sdk/provider";
import { ConclaveError, type ErrorCode } from "../../protocol/errors.js";
import { readRetryAfter } from "../../protocol/util/retry-after.js";
import type { Generated } from "./generate.js";
import { REPLY_TOO_LARGE } from "./reply-size.js";

/** The model that was called, as error messages name it. */
export type ModelIdentity = { plugin: string; modelId: string };

const MAX_QUOTE = 500;
const CONTEXT_FULL =
  /context[ _](length|window|size)|(prompt|input) is too long|maximum prompt length|input token count|too many tokens/i;
const UNKNOWN_MODEL = /model.{0,120}(not[ _](found|exist))|(unknown|invalid|no such) model/i;
const BAD_KEY = /(invalid|incorrect)[ _]api[ _]key|api key not valid/i;
const NO_CREDIT = /insufficient_quota|credit balance is too low|reached your specified.{0,20} API usage limits/i;
const FILTERED = /"content_filter"|content_policy_violation|ResponsibleAIPolicyViolation/;
const MALFORMED_CALL = /malformed_(function_call|response)|unexpected_tool_call|too_many_tool_calls/i;
/** Gemini's reasons for withholding a reply, beyond those that the SDK knows. */
const WITHHELD = /^(LANGUAGE|IMAGE_\w+)$/;
const BROKEN_OFF = /error|abort|cancel|timeout|insufficient|interrupt|incomplete|pause_turn|missing_|^other$/i;
const STALLS: unknown[] = ["UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT"];
const MAX_CAUSES = 8;

/** Converts a provider's error into one with a code, and a message that says what to change. */
export function explain(thrown: unknown, { plugin, modelId }: ModelIdentity): ConclaveError {
  if (thrown instanceof ConclaveError) return thrown;
  const error = Object(thrown) as Partial<APICallError>;
  const { statusCode: status = 0, responseBody = "", responseHeaders } = error;
  // The SDK reads the message out of bodies that it knows; of others it gives only the status line.
  const said = (!error.data && responseBody) || ConclaveError.from(thrown).message;
  const quote = said.slice(0, MAX_QUOTE);
  const evidence = `${said.slice(0, 2000)} ${responseBody.slice(0, 2000)}`;
  const fail = (code: ErrorCode, problem: string, options?: { retryable?: boolean; retryAfter?: number }) =>
    new ConclaveError(
      code,
      `model "${plugin}" ${problem} (${status >= 300 ? `HTTP ${status}: ` : ""}${quote})`,
      options,
    );

  const codes = causeCodes(thrown);
  if (codes.includes(REPLY_TOO_LARGE)) {
    const fix = "set maxTokens, or raise maxReplySize";
    // A shorter prompt would not help, so an agent must not try one.
    return new ConclaveError("TOO_LARGE", `the reply of model "${plugin}" is over its size limit; ${fix}`, {
      retryable: false,
    });
  }
  if (status < 300 && codes.some((code) => STALLS.includes(code))) {
    const problem = `model "${plugin}" stalled: its server took the request, then sent nothing for too long`;
    return new ConclaveError("UNAVAILABLE", `${problem}; if it is only slow, raise openai-compatible's stallTimeout`);
  }
  if (status === 402 || NO_CREDIT.test(evidence)) {
    return fail("RATE_LIMITED", "is out of credit; top up the provider account", { retryable: false });
  }
  if (status === 400 && FILTERED.test(evidence)) return fail("INVALID_OUTPUT", "declined to answer, or was filtered");
  const retryAfter = (responseHeaders && readRetryAfter(responseHeaders)) ?? readRetryInfo(responseBody);
  if (status === 429) return fail("RATE_LIMITED", "is rate limited", { retryAfter });
  if (status === 413 || CONTEXT_FULL.test(evidence)) {
    const fix = "shorten the input, or lower the agent's memory.tokens, memory.turns or maxResultLength";
    return fail("TOO_LARGE", `has a full context window; ${fix}`);
  }
  if (status >= 500 || status === 408) return fail("UNAVAILABLE", "is unavailable", { retryAfter });
  if (status === 401 || status === 403 || BAD_KEY.test(evidence) || error.name === "AI_LoadAPIKeyError") {
    return fail("INVALID_CONFIG", "was refused access; check its apiKey, and that the key may use this model");
  }
  if (status === 404 || (status >= 400 && UNKNOWN_MODEL.test(evidence))) {
    return fail(
      "INVALID_CONFIG",
      `was not found; check its model ("${modelId}") and its baseUrl, which often ends in /v1`,
    );
  }
  if (status >= 400) return fail("PLUGIN_FAILED", "refused the request");
  if (status >= 300) return fail("INVALID_CONFIG", `has moved to ${responseHeaders?.location}; change its baseUrl`);
  if (error.name !== "AI_APICallError") return fail("PLUGIN_FAILED", "failed");
  return fail(
    "UNAVAILABLE",
    `${status ? "sent a broken reply" : "cannot be reached"}; check its baseUrl and its server`,
  );
}

/** The SDK wraps an error of the connection in one or more of its own. */
function causeCodes(thrown: unknown): unknown[] {
  const codes: unknown[] = [];
  for (let error = thrown; error instanceof Error && codes.length < MAX_CAUSES; error = error.cause) {
    codes.push((error as NodeJS.ErrnoException).code);
  }
  return codes;
}

/** Gemini gives the wait in the body, as the `retryDelay` of a `google.rpc.RetryInfo`. */
function readRetryInfo(body: string): number | undefined {
  const seconds = /"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"/.exec(body)?.[1];
  return seconds === undefined ? undefined : Number(seconds) * 1000;
}

function finishOf({ finishReason }: Generated): { unified?: string; raw?: string } {
  return typeof finishReason === "object" ? finishReason : { unified: finishReason };
}

/** Servers have words of their own for a normal end, such as "eos", so an unknown one is not a failure. */
export function isFinished(generated: Generated): boolean {
  const { unified = "", raw = "" } = finishOf(generated);
  return ["stop", "tool-calls", "other", "unknown"].includes(unified) && !BROKEN_OFF.test(raw);
}

/** Gemini ends a reply in this way when its model has tried to call a tool, and failed. */
export function hasMalformedCall(generated: Generated): boolean {
  return MALFORMED_CALL.test(finishOf(generated).raw ?? "");
}

/** Throws if the model's reply is incomplete. */
export function assertComplete(generated: Generated, identity: ModelIdentity): void {
  const { error, content } = generated;
  const { unified, raw = "" } = finishOf(generated);
  const model = `model "${identity.plugin}"`;
  if (error !== undefined) {
    const explained = explain(error, identity);
    throw explained.code === "PLUGIN_FAILED" ? new ConclaveError("UNAVAILABLE", explained.message) : explained;
  }
  if (unified === "length" || /length|max_tokens/i.test(raw)) {
    const fix = "raise maxTokens, or ask for a shorter answer";
    throw new ConclaveError("INVALID_OUTPUT", `the reply of ${model} was cut off by the token limit; ${fix}`);
  }
  if (unified === "content-filter" || WITHHELD.test(raw)) {
    const said = content.find((part) => part.type === "text")?.text.slice(0, MAX_QUOTE);
    throw new ConclaveError("INVALID_OUTPUT", `${model} declined to answer, or was filtered${said ? `: ${said}` : ""}`);
  }
  if (!isFinished(generated)) {
    throw new ConclaveError("UNAVAILABLE", `the reply of ${model} broke off before its end${raw ? ` (${raw})` : ""}`);
  }
}
