import { z } from "zod";
import type { Json } from "../../protocol/json.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { pluginName } from "../../protocol/settings/schemas.js";
import { askJudge } from "./ask-judge.js";
import type { ScoreRequest, Verdict } from "./scorer.js";

const RUBRIC = "The better answer does what the input asks, precisely and correctly.";
const Preference = z.object({ reason: z.string(), winner: z.enum(["a", "b", "tie"]) });
const SHARE_OF_FIRST = { a: 1, tie: 0.5, b: 0 };

export default definePlugin({
  description: "Asks a model, in both orders, whether the output is at least as good as the expected text",
  coordinator: true,
  defaults: { timeout: Infinity },
  config: (scope) => z.strictObject({ model: pluginName(scope), rubric: z.string().min(1).default(RUBRIC) }),
  async execute({ input, output, expected }: ScoreRequest, ctx): Promise<Verdict> {
    const instructions =
      `Judge which of two answers, "a" and "b", is better by this rubric:\n\n${ctx.config.rubric}\n\n` +
      'Reply with JSON: your "reason" in a sentence or two, and then the "winner": "a", "b" or "tie".';
    const ask = (a: Json, b: Json) => askJudge(ctx, instructions, { input, a, b }, Preference);
    // A judge that favours a position votes once for each answer, which is a tie.
    const [first, second] = await Promise.all([ask(output, expected), ask(expected, output)]);
    const score = (SHARE_OF_FIRST[first.winner] + 1 - SHARE_OF_FIRST[second.winner]) / 2;
    return { score, reason: `As a: ${first.reason} As b: ${second.reason}` };
  },
});
