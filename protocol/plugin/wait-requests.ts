// The checks of `ctx.question` and `ctx.sleep`. They run beside the plugin's code, so they use no zod and no Node API.
import { ConclaveError } from "../errors.js";
import { copyJson, isJsonObject, type JsonObject } from "../json.js";
import { isStandardSchema, jsonSchemaOf, UNDESCRIBED } from "./standard-schema.js";
import type { ApprovalOptions, Period, QuestionOptions, SleepOptions, WaitRequest } from "./waits.js";

const invalid = (message: string) => new ConclaveError("INVALID_INPUT", message);

/** Numbers the waits of one try of a call, so that each is the same wait when the call runs again. */
export class WaitRequests {
  private readonly counts = new Map<string, number>();

  question(given: QuestionOptions<unknown>): WaitRequest {
    const { text, schema, to, timeout } = Object(given) as QuestionOptions;
    if (typeof text !== "string" || !text.trim())
      throw invalid('a question needs text, as in { text: "Which order?" }');
    if (to != null && to !== "user" && to !== "staff") throw invalid('a question\'s "to" must be "user" or "staff"');
    return {
      kind: "question",
      text,
      to: to ?? "user",
      schema: schema == null ? undefined : checkSchema(schema),
      period: timeout == null || timeout === Infinity ? undefined : checkPeriod(timeout),
      nth: this.count(`question ${text}`),
    };
  }

  /** A sleep is known by its step and its place, since its length is often worked out from the clock. */
  sleep(period: Period, options?: SleepOptions): WaitRequest {
    const step = String(options?.step ?? "");
    return { kind: "timer", period: checkPeriod(period), step, nth: this.count(`timer ${step}`) };
  }

  private count(name: string): number {
    const earlier = this.counts.get(name) ?? 0;
    this.counts.set(name, earlier + 1);
    return earlier;
  }
}

/** Anything else is refused, since `approval: "yes"` must not pass for no approval. */
export function checkApproval(approval: unknown): true | ApprovalOptions | undefined {
  if (approval == null || typeof approval === "boolean") return approval === true || undefined;
  if (!isJsonObject(approval)) throw invalid("approval must be true or false, or { expires, schema }");
  const { expires, schema } = approval;
  if (expires != null && !(Number.isFinite(expires) && Number(expires) > 0)) {
    throw invalid("approval.expires must be a number of milliseconds");
  }
  return {
    expires: (expires ?? undefined) as number | undefined,
    schema: schema == null ? undefined : checkSchema(schema),
  };
}

function checkPeriod(period: Period): Period {
  if (typeof period === "string" || Number.isFinite(period)) return period;
  throw invalid('a length of time must be text such as "2d", or a number of milliseconds');
}

function checkSchema(schema: unknown): JsonObject {
  const json = isStandardSchema(schema) ? jsonSchemaOf(schema, "input") : schema;
  if (json === undefined) throw invalid(`the schema cannot be stored: ${UNDESCRIBED}`);
  if (!isJsonObject(json)) throw invalid("schema must be a JSON Schema or a zod schema");
  return copyJson({ ...json }, "INVALID_INPUT") as JsonObject;
}
