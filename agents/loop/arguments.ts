import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type Json, type JsonObject, parseJson } from "../../protocol/json.js";

/** Providers accept only an object as a tool's arguments. This type says how a tool's input is wrapped in one. */
export type Parameters = { schema: JsonObject; toInput(args: Json): Json };

/** With no schema, the tool may be an agent that takes text or a function that takes fields. */
const OPEN: Parameters = {
  schema: {
    type: "object",
    properties: { input: { type: "string", description: "The task or text, if the tool takes no other fields" } },
    additionalProperties: true,
  },
  toInput: (args) => (isWrapped(args) && Object.keys(args).length === 1 ? args.input : args),
};

function isWrapped(args: Json): args is { input: Json } {
  return isJsonObject(args) && "input" in args;
}

export function toParameters(input: JsonObject | undefined): Parameters {
  const { $schema: _, ...schema } = input ?? {};
  if (!Object.keys(schema).length) return OPEN;
  if (schema.type === "object" || (schema.properties && !schema.type)) {
    return { schema: { type: "object", properties: {}, ...schema }, toInput: (args) => args };
  }
  // A `$ref` is relative to the root, so definitions stay at the root and a reference to the whole schema is rewritten.
  const moved = JSON.stringify(schema).replace(/"\$ref":"#(?!\/\$defs\/)/g, '"$ref":"#/properties/input');
  const { $defs, ...inner } = JSON.parse(moved) as JsonObject;
  return {
    schema: { type: "object", properties: { input: inner }, required: ["input"], ...($defs ? { $defs } : {}) },
    toInput: (args) => (isWrapped(args) ? args.input : args),
  };
}

export function parseArguments(text: string): Json {
  try {
    return (text.trim() ? parseJson(text) : null) ?? {};
  } catch (error) {
    throw new ConclaveError("INVALID_INPUT", `the arguments are not valid JSON: ${(error as Error).message}`);
  }
}
