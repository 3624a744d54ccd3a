import { z } from "zod";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { pluginName } from "../../protocol/settings/schemas.js";
import { requestVectors } from "../embeddings/request.js";
import { dot } from "../search/vector-index.js";
import { cellText } from "./cells.js";
import type { ScoreRequest, Verdict } from "./scorer.js";

export default definePlugin({
  description: "Passes if the embeddings of the output and the expected text are close",
  coordinator: true,
  defaults: { timeout: Infinity },
  config: (scope) => z.strictObject({ model: pluginName(scope), threshold: z.number().min(0).max(1).default(0.8) }),
  async execute({ output, expected }: ScoreRequest, ctx): Promise<Verdict> {
    const texts = [cellText(output), cellText(expected)];
    // Providers refuse to embed an empty text.
    if (texts.includes("")) return texts[0] === texts[1];
    const [a = [], b = []] = await requestVectors(ctx.config.model, texts, ctx);
    const cosine = dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b)) || 0;
    const score = Math.min(1, Math.max(0, cosine));
    return { score, pass: score >= ctx.config.threshold };
  },
});
