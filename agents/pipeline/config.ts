import { z } from "zod";
import { retrySettings } from "../../plugins/middleware/attempts.js";
import { approvalSetting } from "../../protocol/conditions/approval.js";
import type { Json } from "../../protocol/json.js";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import { duration, period, pluginName } from "../../protocol/settings/schemas.js";

/** A template is taken as written, since `z.json()` would drop a key called `__proto__`. */
export const template = (z.unknown() as z.ZodType<Json>).refine(
  (value) => z.json().safeParse(value).success,
  "must be JSON",
);

export function stageSchema(scope: ConfigScope) {
  const agent = pluginName(scope);
  const id = z.string().min(1);
  const delay = period.superRefine(() => scope.requireRecording()).optional();
  return z.union(
    [
      agent,
      z.strictObject({
        agent,
        id: id.optional(),
        needs: z.union([id, z.array(id)], { error: "must be a stage's id or a list of them" }).optional(),
        input: template.optional(),
        when: template.optional(),
        enabled: z.boolean().optional(),
        each: z.union([z.string(), z.literal(true)], { error: "must be the path of a list, or true" }).optional(),
        concurrency: z.int().positive().optional(),
        delay: delay.describe("The run sleeps this long before the stage"),
        repeat: z
          .strictObject({
            until: template.optional().describe("A condition, in which the stage's id is the last pass's output"),
            max: z.int().positive(),
            delay: delay.describe("The run sleeps this long between passes"),
          })
          .optional(),
        details: z.boolean().optional(),
        retry: z
          .union([z.int().nonnegative(), retrySettings], {
            error: "must be a number or { times, delay, maxDelay, on }",
          })
          .optional(),
        timeout: duration.optional(),
        onError: z
          .union([z.enum(["fail", "skip"]), z.strictObject({ fallback: agent })], {
            error: "must be fail, skip or { fallback: agent }",
          })
          .optional(),
        approval: approvalSetting
          .superRefine((required) => {
            if (required) scope.requireRecording();
          })
          .optional(),
      }),
    ],
    { error: "must be an agent's name or { agent, id, needs, ... }" },
  );
}

export type StageEntry = z.output<ReturnType<typeof stageSchema>>;
export type StageConfig = Exclude<StageEntry, string>;

export type { ConfigPath, ReportProblem } from "../../protocol/conditions/mapping.js";
