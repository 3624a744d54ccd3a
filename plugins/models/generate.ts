import type {
  LanguageModelV3,
  LanguageModelV3CallOptions,
  LanguageModelV3Content,
  LanguageModelV3FinishReason,
  LanguageModelV3Reasoning,
  LanguageModelV3Text,
} from "@ai-sdk/provider";
import { replyMeter } from "./reply-size.js";
import type { ProviderUsage, RunningCount } from "./usage.js";

export type Delta = { type: "text" | "reasoning"; text: string };

export type Generated = {
  content: LanguageModelV3Content[];
  /** The finish reason is absent when a stream ended without one, and a bare word in version 2 of the interface. */
  finishReason?: LanguageModelV3FinishReason | string;
  usage?: ProviderUsage;
  /** The error that broke the stream. Usage may follow the error, so reading continues. */
  error?: unknown;
};

type Block = LanguageModelV3Text | LanguageModelV3Reasoning;

/**
 * The size charged for each part, so that an endless stream of empty parts also reaches the limit. Every provider
 * spends more.
 */
const PART_BYTES = 16;

/** Returns the same result as `doGenerate`, and streams text and reasoning as they arrive. */
export async function generateStreaming(
  model: LanguageModelV3,
  options: LanguageModelV3CallOptions,
  write: (delta: Delta) => Promise<void>,
  running: RunningCount,
  maxSize: number,
): Promise<Generated> {
  const generated: Generated = { content: [] };
  const blocks = new Map<string, Block>();
  const { stream } = await model.doStream({ ...options, includeRawChunks: true });
  // A model that was made in code has its own connection, so its size is measured from its parts.
  const count = replyMeter(maxSize);
  for await (const part of stream) {
    count(PART_BYTES + (("delta" in part ? part.delta : part.type === "tool-call" ? part.input : "")?.length ?? 0));
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning";
        let block = blocks.get(type + part.id);
        if (!block || part.type.endsWith("start")) {
          block = { type, text: "" } as Block;
          blocks.set(type + part.id, block);
          generated.content.push(block);
        }
        block.providerMetadata = part.providerMetadata ?? block.providerMetadata;
        if (!("delta" in part) || !part.delta) break;
        block.text += part.delta;
        running.addDelta();
        await write({ type, text: part.delta });
        break;
      }
      case "raw":
        running.read(part.rawValue);
        break;
      case "tool-input-delta":
        if (part.delta) running.addDelta();
        break;
      case "tool-call":
        generated.content.push(part);
        break;
      case "error":
        generated.error ??= part.error;
        break;
      case "finish":
        generated.usage = part.usage;
        if (isReportedFinish(part.finishReason)) generated.finishReason = part.finishReason;
    }
  }
  return generated;
}

/** Several providers make up a finish for a stream that merely stopped. */
function isReportedFinish(reason: LanguageModelV3FinishReason | string): boolean {
  return typeof reason === "string" ? reason !== "unknown" : reason.unified !== "other" || Boolean(reason.raw);
}
