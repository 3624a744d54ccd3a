import { z } from "zod";
import { isJsonObject, type JsonObject } from "../../protocol/json.js";
import type { ConfigScope } from "../../protocol/plugin.js";
import { formatProblem, type Problem } from "../../protocol/problems.js";
import { duration, pluginName } from "../../protocol/schemas.js";

/** A schema in both of its forms: one for the model to read, one to check what it wrote. */
export type Schema = { json: JsonObject; zod: z.ZodType };

/** JSON Schema, or in code a zod schema. */
const schema = z.custom<object>(isJsonObject, "must be a JSON Schema").transform((value, ctx): Schema => {
  try {
    if (!("_zod" in value)) return { json: value as JsonObject, zod: z.fromJSONSchema(value as JsonObject) };
    const zod = value as z.ZodType;
    return { json: JSON.parse(JSON.stringify(zod.toJSONSchema({ io: "input", unrepresentable: "any" }))), zod };
  } catch (error) {
    const message = `is not a JSON Schema that can be checked: ${(error as Error).message}`;
    ctx.issues.push({ code: "custom", message, input: value });
    return z.NEVER;
  }
});

export function listProblems(error: z.ZodError): string {
  const problems = error.issues.slice(0, 10) as Problem[];
  return problems.map(formatProblem).join("; ");
}

function toolEntry(scope: ConfigScope) {
  const entry = z.strictObject({
    name: pluginName(scope),
    description: z.string().optional(),
    input: schema.optional(),
    timeout: duration.optional(),
    approval: z
      .boolean()
      .overwrite((needed) => {
        if (needed) scope.requireRecording();
        return needed;
      })
      .optional(),
  });
  return z.preprocess((value) => (typeof value === "string" ? { name: value } : value), entry);
}

export function agentConfig(scope: ConfigScope) {
  const tools = z.array(toolEntry(scope));
  const memory = z.strictObject({
    turns: z.int().nonnegative().default(10),
    tokens: z.int().positive().optional(),
    compact: pluginName(scope).optional(),
  });
  return z.strictObject({
    model: pluginName(scope),
    instructions: z.string().default(""),
    temperature: z.number().nonnegative().optional(),
    maxTokens: z.int().positive().optional(),
    maxSteps: z.int().positive().default(20),
    tools: tools.default([]),
    toolGroups: z.record(z.string(), z.strictObject({ description: z.string(), tools: tools.min(1) })).default({}),
    maxResultLength: z.int().positive().default(32_000),
    // The router makes the call, so two agents may name each other without forming a cycle.
    handoffs: z.array(z.string()).default([]),
    output: schema.optional(),
    parser: pluginName(scope).optional(),
    memory: z.preprocess((value) => (value === false ? { turns: 0 } : (value ?? {})), memory).prefault({}),
    recall: pluginName(scope).optional(),
    merge: pluginName(scope).optional(),
  });
}

export type AgentConfig = z.output<ReturnType<typeof agentConfig>>;
export type ToolEntry = AgentConfig["tools"][number];
