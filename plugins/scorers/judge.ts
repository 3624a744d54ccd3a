import { z } from "zod";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { pluginName } from "../../protocol/settings/schemas.js";
import { askJudge } from "./ask-judge.js";
import { cellText } from "./cells.js";
import type { ScoreRequest, Verdict } from "./scorer.js";

const RUBRIC = "The output answers the input correctly, and agrees with the reference if there is one.";

export default definePlugin({
  description: "Asks a model whether the output meets a rubric",
  coordinator: true,
  defaults: { timeout: Infinity },
  config: (scope) => z.strictObject({ model: pluginName(scope), rubric: z.string().min(1).default(RUBRIC) }),
  execute({ input, output, expected }: ScoreRequest, ctx): Promise<Verdict> {
    const instructions =
      `Judge whether an assistant's output meets this rubric:\n\n${ctx.config.rubric}\n\n` +
      'Reply with JSON: your "reason" in a sentence or two, and then "pass", true or false.';
    const material = { input, output, ...(cellText(expected) !== "" && { reference: expected }) };
    return askJudge(ctx, instructions, material, z.object({ reason: z.string(), pass: z.boolean() }));
  },
});
