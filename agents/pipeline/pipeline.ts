import { z } from "zod";
import type { Json } from "../../protocol/json.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { type StageConfig, stageSchema, template } from "./config.js";
import { compileGraph } from "./graph.js";
import { Scheduler } from "./scheduler.js";

export default definePlugin({
  name: "pipeline",
  description: "Runs a graph of stages and gives the last one's output",
  coordinator: true,
  defaults: { timeout: Infinity },
  config: (scope) =>
    z
      .strictObject({
        stages: z.array(stageSchema(scope)).min(1, "must list at least one stage"),
        output: template.optional(),
      })
      .superRefine(
        ({ stages, output }, ctx) => {
          // A stage that did not parse keeps its name, so that the rest of the graph is checked all the same.
          const faults = ctx.issues.filter((issue) => !issue.continue && issue.code !== "unrecognized_keys");
          const broken = new Set(faults.map(({ path }) => path?.[1]));
          const usable = stages.map((stage, i) => (broken.has(i) ? nameOf(stage) : stage));
          compileGraph({ stages: usable, output }, (path, message) => ctx.addIssue({ code: "custom", path, message }));
        },
        { when: ({ value }) => Array.isArray(Object(value).stages) },
      ),
  setup: (ctx) => compileGraph(ctx.config, () => {}),
  execute: (input, ctx) =>
    new Promise<Json>((resolve, reject) => new Scheduler(ctx.self, input, ctx, resolve, reject).begin()),
});

function nameOf(stage: unknown): StageConfig {
  const { id, agent } = Object(stage) as Partial<StageConfig>;
  return { agent: String(id ?? agent), needs: [] };
}
