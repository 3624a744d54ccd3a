import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import { type EmbeddingModel, type LanguageModel, toProvider } from "./language-model.js";
import { defineModel } from "./model.js";
import { proxiedFetch } from "./proxy.js";
import { limitedFetch, maxReplySize } from "./reply-size.js";
import { httpUrl, namesAModel, providerSettings } from "./settings.js";

type Factory = (settings: object) => {
  languageModel(id: string): LanguageModel;
  embeddingModel?(id: string): EmbeddingModel;
  /** The name of the embedding factory in version 2 of the provider interface. */
  textEmbeddingModel?(id: string): EmbeddingModel;
};

/** Returns the module path of a package that is installed beside the config. */
function installedPackage({ dir }: ConfigScope) {
  return z.string().transform((name, ctx) => {
    try {
      return createRequire(join(dir, "conclave.yaml")).resolve(name);
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      const missing = `"${name}" is not installed; run "npm install ${name}" in ${dir}`;
      ctx.issues.push({ code: "custom", input: name, message: code === "MODULE_NOT_FOUND" ? missing : message });
      return z.NEVER;
    }
  });
}

/** By convention a provider package exports `createX`, and a ready-made provider `x` beside it. */
function findFactory(exports: Record<string, unknown>, named: string | undefined): Factory {
  const names = Object.keys(exports).filter((name) => typeof exports[name] === "function");
  const creators = names.filter((name) => /^create[A-Z]/.test(name));
  const paired = creators.filter((name) =>
    names.some((other) => `create${other}`.toLowerCase() === name.toLowerCase()),
  );
  const candidates = named ? names.filter((name) => name === named) : paired.length ? paired : creators;
  const factories = [...new Set(candidates.map((name) => exports[name] as Factory))];
  if (factories[0] && factories.length === 1) return factories[0];
  const choices = creators.length ? `one of ${creators.join(", ")}` : "the export that makes the provider";
  throw new ConclaveError("INVALID_CONFIG", `cannot tell how the package makes a provider; set factory to ${choices}`);
}

export default defineModel({
  config: (scope) =>
    providerSettings(scope)
      .extend({
        package: installedPackage(scope),
        factory: z.string().optional(),
        baseUrl: httpUrl.optional(),
        settings: z.record(z.string(), z.json()).optional(),
      })
      .check(namesAModel),
  async setup(ctx) {
    const { config } = ctx;
    const { apiKey, baseUrl, headers, model, embeddingModel } = config;
    const create = findFactory(await import(pathToFileURL(config.package).href), config.factory);
    const fetch = limitedFetch(maxReplySize(config), proxiedFetch(ctx));
    const provider = create({ apiKey, baseURL: baseUrl, headers, fetch, ...config.settings });
    const embedding = embeddingModel && (provider.embeddingModel ?? provider.textEmbeddingModel)?.(embeddingModel);
    return toProvider(model ? provider.languageModel(model) : undefined, embedding || undefined);
  },
});
