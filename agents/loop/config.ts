import { z } from "zod";
import { approvalSetting } from "../../protocol/conditions/approval.js";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import { schemaSetting } from "../../protocol/settings/json-schema.js";
import { duration, pluginName } from "../../protocol/settings/schemas.js";

function toolEntry(scope: ConfigScope) {
  const entry = z.strictObject({
    name: pluginName(scope),
    description: z.string().optional(),
    input: schemaSetting.optional(),
    timeout: duration.optional(),
    approval: approvalSetting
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
    turns: z.int().nonnegative().optional(),
    tokens: z.int().positive().optional(),
    compact: pluginName(scope).optional(),
  });
  // The router makes the call, so two agents may name each other without forming a cycle.
  const colleague = z.string().superRefine((name, ctx) => {
    const message = scope.mention?.(name);
    if (message) ctx.addIssue({ code: "custom", message });
  });
  return z.strictObject({
    model: pluginName(scope),
    instructions: z.string().default(""),
    temperature: z.number().nonnegative().optional(),
    maxTokens: z.int().positive().optional(),
    maxSteps: z.int().positive().default(50),
    tools: tools.default([]),
    toolGroups: z.record(z.string(), z.strictObject({ description: z.string(), tools: tools.min(1) })).default({}),
    maxResultLength: z.int().positive().default(32_000),
    handoffs: z.array(colleague).default([]),
    output: schemaSetting.optional(),
    parser: pluginName(scope).optional(),
    memory: z.preprocess((value) => (value === false ? { turns: 0 } : (value ?? {})), memory).prefault({}),
    recall: pluginName(scope).optional(),
    merge: pluginName(scope).optional(),
  });
}

export type AgentConfig = z.output<ReturnType<typeof agentConfig>>;
export type ToolEntry = AgentConfig["tools"][number];
