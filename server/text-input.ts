import { ConclaveError } from "../protocol/errors.js";
import { isJsonObject, type Json, type JsonObject, parseJson } from "../protocol/json.js";
import type { Description } from "../protocol/plugin/context.js";

const MAY_BE_JSON = /^\s*(?:[{[\d-]|true|false|null)/;

/** A chat message as an agent's input: the text, or the JSON in it if the agent's schema takes that and no text. */
export async function inputFromText(text: string, describe: () => Promise<Description>): Promise<Json> {
  if (!MAY_BE_JSON.test(text)) return text;
  const { name, input = {} } = await describe();
  const types = typesOf(input, input, new Set());
  if (types.includes("string")) return text;
  try {
    const value = parseJson(text);
    // A schema that shows an object may still take bare text, as the calculator's takes "42".
    return types.includes(typeOf(value)) ? value : text;
  } catch (error) {
    if (!/^\s*[{[]/.test(text)) return text;
    throw new ConclaveError("INVALID_INPUT", `"${name}" takes JSON: ${(error as Error).message}`);
  }
}

/** Returns the types that a schema names. A schema that names none takes text. */
function typesOf(schema: Json | undefined, root: JsonObject, seen: Set<Json>): Json[] {
  if (!isJsonObject(schema) || seen.has(schema)) return [];
  seen.add(schema);
  const { type, $ref, enum: values, anyOf, oneOf, allOf } = schema;
  if (type) return [type].flat().map((each) => (each === "integer" ? "number" : each));
  if (Array.isArray(values)) return values.map(typeOf);
  const branches =
    typeof $ref === "string" ? [(root.$defs as JsonObject)?.[$ref.replace("#/$defs/", "")]] : (anyOf ?? oneOf ?? allOf);
  return Array.isArray(branches) ? branches.flatMap((branch) => typesOf(branch, root, seen)) : ["string"];
}

function typeOf(value: Json): string {
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}
