import { z } from "zod";
import type { Context } from "../../protocol/plugin/context.js";
import type { EmbedReply, EmbedRequest, ModelReply, ModelRequest } from "../../protocol/plugin/model.js";
import type { ConfigScope, Plugin } from "../../protocol/plugin/plugin.js";
import type { Models, Provider } from "./calls.js";
import type { ModelSettings } from "./settings.js";

const Message = z.discriminatedUnion("role", [
  z.looseObject({ role: z.enum(["system", "user", "assistant"]), content: z.string() }),
  z.looseObject({ role: z.literal("tool"), id: z.string(), name: z.string() }),
]);

const Request = z
  .looseObject(
    { messages: z.array(Message).min(1).optional(), embed: z.array(z.string()).optional() },
    { error: "a model takes { messages } or { embed }; to send it text, make an agent with model: set to it" },
  )
  .refine(({ messages, embed }) => messages ?? embed, "a model takes { messages } or { embed }");

/** Makes a model plugin of a config schema and a way to reach the provider. */
export function defineModel<C extends ModelSettings>(provider: {
  config(scope: ConfigScope): z.ZodType<C>;
  setup(ctx: Context<C, undefined>): Provider | Promise<Provider>;
}): Plugin<ModelRequest | EmbedRequest, ModelReply | EmbedReply, C, Models> {
  return {
    config: provider.config,
    async setup(ctx) {
      // The package's entry point leads here, and a program with no model need not load the rest.
      const { modelsOf } = await import("./calls.js");
      return modelsOf(await provider.setup(ctx), ctx);
    },
    input: z.compile(Request) as z.ZodType<unknown> as z.ZodType<ModelRequest | EmbedRequest>,
    // A reasoning model may think for minutes.
    defaults: { timeout: 600_000, idempotent: true },
    execute: (request, ctx) => ctx.self.execute(request, ctx),
  };
}
