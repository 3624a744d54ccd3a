import type { EmbeddingModelV3, LanguageModelV3 } from "@ai-sdk/provider";
import { ConclaveError } from "../../protocol/errors.js";
import type { AnyPlugin } from "../../protocol/plugin/plugin.js";
import type { Provider } from "./calls.js";
import { defineModel } from "./model.js";
import { modelSettings } from "./settings.js";

/** A model from any AI SDK provider. The type is structural, so the provider's version of the SDK does not matter. */
export type LanguageModel = { specificationVersion: string; modelId: string; doGenerate: unknown; doStream: unknown };
export type EmbeddingModel = { specificationVersion: string; modelId: string; doEmbed: unknown };

const VERSIONS = ["v2", "v3", "v4"];

export function isLanguageModel(value: unknown): value is LanguageModel {
  return typeof (value as LanguageModel | undefined)?.doGenerate === "function";
}

export function toProvider(language?: LanguageModel, embedding?: EmbeddingModel): Provider {
  if (language && !VERSIONS.includes(language.specificationVersion)) {
    const found = `version ${language.specificationVersion} of the AI SDK provider interface`;
    throw new ConclaveError("INVALID_CONFIG", `the model has ${found}; install one that has ${VERSIONS.join(", ")}`);
  }
  return { language: language as LanguageModelV3, embedding: embedding as EmbeddingModelV3 };
}

/** Makes a model plugin of an AI SDK provider's model. */
export function fromLanguageModel(model: LanguageModel, options: { embedding?: EmbeddingModel } = {}): AnyPlugin {
  return defineModel({ config: modelSettings, setup: () => toProvider(model, options.embedding) });
}
