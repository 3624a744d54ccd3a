import { z } from "zod";
import type { EmbedReply } from "../../protocol/plugin/model.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { Encoder } from "./encoder.js";
import { modelFolder, modelName } from "./hub.js";
import { findRuntime } from "./runtime.js";

const HOUR = 3_600_000;

export default definePlugin({
  description: "Turns texts into vectors with a sentence encoder that runs in this process",
  config: (scope) =>
    z.strictObject({
      model: modelName(scope),
      file: z
        .string()
        .regex(/^(\w[\w.-]*\/)*\w[\w.-]*\.onnx$/, "must be a path in the model's folder, such as onnx/model.onnx")
        .optional(),
      pooling: z.enum(["mean", "cls"]).optional(),
      maxTokens: z.int().min(8).default(256),
      threads: z.int().min(1).optional(),
    }),
  input: z.object({ embed: z.array(z.string()) }, { error: "a sentence encoder takes { embed: [text] }" }),
  // The first start includes the download.
  defaults: { idempotent: true, startTimeout: HOUR, timeout: HOUR },
  async setup(ctx): Promise<Encoder> {
    const { model, ...settings } = ctx.config;
    const runtime = findRuntime(ctx.dir);
    const folder = await modelFolder(model, settings.file, ctx);
    const encoder = new Encoder();
    ctx.defer(() => encoder.close());
    await encoder.load({ ...settings, runtime, folder });
    return encoder;
  },
  execute: async ({ embed }, ctx): Promise<EmbedReply> => ({ vectors: await ctx.self.embed(embed, ctx.signal) }),
});
