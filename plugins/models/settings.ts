import { z } from "zod";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import { duration, pluginName, size } from "../../protocol/settings/schemas.js";

const price = z.number().nonnegative();

/** The settings that every model plugin takes. */
export function modelSettings(scope: ConfigScope) {
  return z.strictObject({
    temperature: z.number().nonnegative().optional(),
    maxTokens: z.int().positive().optional(),
    maxReplySize: size.optional(),
    /** Whether the model is sent images and files. With "urls", it is also sent those that it must fetch itself. */
    files: z.union([z.boolean(), z.literal("urls")]).default(true),
    retries: z.int().nonnegative().default(2),
    retryDelay: duration.default(500),
    maxRetryDelay: duration.default(60_000),
    reasoningTags: z.enum(["auto", "open", "keep"]).default("auto"),
    fallback: pluginName(scope).optional(),
    /** Prices are for a million tokens. */
    prices: z
      .strictObject({
        input: price.default(0),
        output: price.default(0),
        cachedInput: price.optional(),
        cacheWrite: price.optional(),
        embedding: price.optional(),
      })
      .optional(),
    providerOptions: z.record(z.string(), z.record(z.string(), z.json())).optional(),
  });
}

export type ModelSettings = z.infer<ReturnType<typeof modelSettings>>;

export const httpUrl = z.url({
  protocol: /^https?$/,
  error: ({ input }) => (input === undefined ? undefined : "must be a URL that starts with http:// or https://"),
});

/** A key pasted with a line break or a curly quote would otherwise fail at each request, with the key in the message. */
const headerValue = z
  .string()
  .trim()
  .regex(/^[\t\x20-\x7e]*$/, "holds a line break or another character that an HTTP header cannot carry");

/** The settings of a plugin that makes its own provider. */
export function providerSettings(scope: ConfigScope) {
  return modelSettings(scope).extend({
    model: z.string().min(1).optional(),
    embeddingModel: z.string().min(1).optional(),
    apiKey: headerValue.optional(),
    headers: z.record(z.string(), headerValue).optional(),
    proxy: httpUrl.optional(),
  });
}

export const namesAModel = z.refine<{ model?: string; embeddingModel?: string }>(
  ({ model, embeddingModel }) => model ?? embeddingModel,
  { path: ["model"], error: "is required, unless embeddingModel is set" },
);
