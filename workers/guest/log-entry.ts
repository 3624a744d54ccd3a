import { copyJson, type Json } from "../../protocol/json.js";

const MAX_LENGTH = 64 * 1024;

/** The arguments of `ctx.log` as JSON for the host's logger. Logging never throws, whatever it is given. */
export function logEntry([first, ...rest]: unknown[]): [fields: object, message: string, values: Json[]] {
  const hasFields = typeof first === "object" && first !== null;
  const given = (first instanceof Error ? { err: first } : hasFields ? first : {}) as { err?: unknown };
  const [message = given.err instanceof Error ? given.err.message : "", ...values] = hasFields
    ? rest
    : [first, ...rest];
  const fields = Object.fromEntries(Object.entries(given).map(([key, value]) => [key, plain(value)]));
  return [fields, String(message).slice(0, MAX_LENGTH), values.slice(0, 100).map(plain)];
}

function plain(value: unknown): Json {
  try {
    const data = value instanceof Error ? { type: value.name, message: value.message, stack: value.stack } : value;
    return copyJson(data, "INVALID_INPUT", MAX_LENGTH);
  } catch (error) {
    return typeof value === "object" ? `[${(error as Error).message}]` : String(value).slice(0, 200);
  }
}
