import { createRequire } from "node:module";
import type { ErrorObject } from "ajv";
import { z } from "zod";
import { isJsonObject, type Json, type JsonObject } from "../json.js";
import type { PatternJob } from "../patterns/job.js";
import { type Cancellable, PatternRunner } from "../patterns/runner.js";
import {
  isStandardSchema,
  jsonSchemaOf,
  problemOf,
  type StandardSchema,
  UNDESCRIBED,
} from "../plugin/standard-schema.js";
import { formatProblem, type Problem } from "./problems.js";

/** A valid value, or the problem that the model should correct. */
export type Checked = { output: unknown } | { problem: string };

/** A schema in two forms: JSON Schema for the model to read, and a check of what the model wrote. */
export type Schema = { json: JsonObject; check(value: Json, caller?: Cancellable): Checked | Promise<Checked> };

const MAX_PROBLEMS = 10;
const require = createRequire(import.meta.url);

/** A schema setting takes JSON Schema, or any Standard Schema in a config written in code. */
export const schemaSetting = z
  .custom<object>((value) => isJsonObject(value) || isStandardSchema(value), "must be a JSON Schema")
  .transform((value, ctx): Schema => {
    try {
      return isStandardSchema(value) ? fromLibrary(value) : fromJson(value as JsonObject);
    } catch (error) {
      const message = `is not a JSON Schema that can be checked: ${(error as Error).message}`;
      ctx.issues.push({ code: "custom", message, input: value });
      return z.NEVER;
    }
  });

function fromLibrary(schema: StandardSchema): Schema {
  const json = jsonSchemaOf(schema, "input");
  if (!json) throw new Error(UNDESCRIBED);
  return {
    json,
    async check(value) {
      const verdict = await schema["~standard"].validate(value);
      return verdict.issues ? refuse(Array.from(verdict.issues, problemOf)) : { output: verdict.value };
    },
  };
}

/**
 * Compiles a JSON Schema with Ajv, which is loaded on first use. `z.fromJSONSchema` would accept values that break a
 * schema with no `type`.
 */
export const patternJob: PatternJob<JsonObject, Json, Checked> = {
  url: import.meta.url,
  // Some of the formats are patterns that backtrack.
  cost: (json) => (JSON.stringify(json).includes('"format":') ? (length) => 10 * length ** 2 : (length) => length),
  prepare(json, compile) {
    const { Ajv2020 } = require("ajv/dist/2020.js") as typeof import("ajv/dist/2020.js");
    const regExp = (source: string, flags: string) => {
      const pattern = compile(source, flags);
      // Ajv tells patterns apart by their text.
      return { test: (text: string) => pattern.test(text), toString: () => source };
    };
    const code = { regExp: Object.assign(regExp, { code: "compile" }) };
    const ajv = new Ajv2020({
      allErrors: true,
      strict: false,
      meta: false,
      validateSchema: false,
      logger: false,
      code,
    });
    require("ajv-formats")(ajv);
    const fits = ajv.compile(json);
    return (value) => (fits(value) ? { output: value } : refuse((fits.errors ?? []).map(toProblem)));
  },
};

function fromJson(json: JsonObject): Schema {
  const runner = new PatternRunner(patternJob, json, "a pattern in a JSON Schema");
  return { json, check: (value, caller) => runner.run(value, caller) };
}

function toProblem({ instancePath, message, params }: ErrorObject): Problem {
  const detail = params.allowedValues ?? params.allowedValue ?? params.additionalProperty;
  const more = detail === undefined ? "" : ` (${JSON.stringify(detail)})`;
  return { path: instancePath.split("/").slice(1), message: `${message}${more}` };
}

function refuse(problems: Problem[]): Checked {
  return { problem: problems.slice(0, MAX_PROBLEMS).map(formatProblem).join("; ") };
}
