import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";

const KEYWORDS = new Set(
  `$schema $defs $ref title description type enum const anyOf properties required additionalProperties items minItems
  maxItems pattern format minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf`.split(
    /\s+/,
  ),
);
const FORMATS = new Set<Json>(["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"]);

/**
 * Converts a schema for OpenAI's strict mode, where no object allows extra keys. Returns undefined if strict mode
 * cannot express the schema: it has no optional fields, records or untyped values, and only some keywords.
 */
export function toStrict(schema: JsonObject): JsonObject | undefined {
  const copy = structuredClone(schema);
  return copy.type === "object" && !copy.anyOf && forbidExtraKeys(copy) ? copy : undefined;
}

/** Forbids extra keys on each object, in place. Returns whether strict mode supports the rest of the schema. */
function forbidExtraKeys(schema: Json | undefined): boolean {
  if (!isJsonObject(schema)) return false;
  const keys = Object.keys(schema);
  if (schema.$ref) return keys.length === 1;
  const { type, format, anyOf, items, properties, required, $defs } = schema;
  if (!(type || anyOf) || !keys.every((key) => KEYWORDS.has(key)) || (format && !FORMATS.has(format))) return false;
  const types = [type].flat();
  if (types.includes("array") && !forbidExtraKeys(items)) return false;
  if (types.includes("object")) {
    if (!isJsonObject(properties) || !Array.isArray(required) || schema.additionalProperties) return false;
    if (String(Object.keys(properties).sort()) !== String(required.toSorted())) return false;
    schema.additionalProperties = false;
  }
  return [anyOf, properties, $defs].every((children) => Object.values(children ?? {}).every(forbidExtraKeys));
}
