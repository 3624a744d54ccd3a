// Schemas from any library that follows Standard Schema, such as zod, Valibot and ArkType.
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { JsonObject } from "../json.js";
import type { Problem } from "../settings/problems.js";

export type { StandardSchemaV1 as StandardSchema };

export function isStandardSchema(value: unknown): value is StandardSchemaV1 {
  return typeof Object(value)["~standard"]?.validate === "function";
}

/** Gives nothing if the schema's library cannot describe it. The schema's own copy of the library does the work. */
export function jsonSchemaOf(schema: StandardSchemaV1, io: "input" | "output"): JsonObject | undefined {
  const { vendor, jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  // Each library otherwise throws at a check or a transform that JSON Schema cannot express.
  const lenient: Record<string, Record<string, unknown>> = {
    zod: { unrepresentable: "any" },
    valibot: { errorMode: "ignore" },
    arktype: { fallback: ({ base }: { base: unknown }) => base },
  };
  const generated = jsonSchema?.[io]({ target: "draft-2020-12", libraryOptions: lenient[String(vendor)] });
  return generated && (JSON.parse(JSON.stringify(generated)) as JsonObject);
}

export function problemOf({ path = [], message }: StandardSchemaV1.Issue): Problem {
  return { path: Array.from(path, (part) => String(typeof part === "object" ? part.key : part)), message };
}

export const UNDESCRIBED =
  'its library gives no JSON Schema (import zod 4 from "zod"; in Valibot, use toStandardJsonSchema)';
