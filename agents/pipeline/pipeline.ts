import { z } from "zod";
import type { Json } from "../../protocol/json.js";
import { definePlugin } from "../../protocol/plugin.js";
import { stageSchema } from "./config.js";
import { plan } from "./plan.js";
import { Scheduler } from "./scheduler.js";

export default definePlugin({
  description: "Runs a graph of stages and gives the last one's output",
  defaults: { timeout: Infinity },
  config: (scope) =>
    z
      .strictObject({
        stages: z.array(stageSchema(scope)).min(1, "must list at least one stage"),
        output: z.json().optional(),
      })
      .superRefine((config, ctx) => {
        plan(config, (path, message) => ctx.addIssue({ code: "custom", path, message }));
      }),
  setup: (ctx) => plan(ctx.config, () => {}),
  execute: (input, ctx) =>
    new Promise<Json>((resolve, reject) => new Scheduler(ctx.self, input, ctx, resolve, reject).begin()),
});
