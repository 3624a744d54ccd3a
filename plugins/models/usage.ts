import type { LanguageModelV3Usage } from "@ai-sdk/provider";
import type { Context } from "../../protocol/plugin/context.js";
import type { ModelSettings } from "./settings.js";

/** Version 2 of the provider interface has flat counts; 3 and 4 agree. */
type FlatUsage = { inputTokens?: number; outputTokens?: number; cachedInputTokens?: number };
export type ProviderUsage = LanguageModelV3Usage | FlatUsage;

/** `input` includes the tokens that were read from the cache and those that were written to it. */
export type Tokens = { input: number; output: number; cacheRead?: number; cacheWrite?: number };

type Counts = Record<string, number | undefined>;
type RawUsage = { total_tokens?: number; prompt_tokens_details?: Counts | null };
type RawEvent = { usage?: Counts & RawUsage; message?: { usage?: Counts }; usageMetadata?: Counts };

/** Anthropic charges this multiple of the input price for a write to its five-minute cache. */
const CACHE_WRITE_FACTOR = 1.25;

/** Returns undefined when the provider reported no usage. */
export function countTokens(usage: ProviderUsage | undefined): Tokens | undefined {
  const { inputTokens, outputTokens, cachedInputTokens } = (usage ?? {}) as LanguageModelV3Usage & FlatUsage;
  const { total, cacheRead, cacheWrite } =
    typeof inputTokens === "object"
      ? (inputTokens as LanguageModelV3Usage["inputTokens"])
      : { total: inputTokens as number | undefined, cacheRead: cachedInputTokens, cacheWrite: undefined };
  const output = typeof outputTokens === "object" ? (outputTokens as Counts).total : outputTokens;
  if (total === undefined && output === undefined) return undefined;
  const input = total ?? 0;
  const raw = (usage as { raw?: RawUsage }).raw;
  return {
    input,
    // xAI leaves reasoning out of its count of output, but not out of the total or the bill.
    output: Math.max(output ?? 0, (Number(raw?.total_tokens) || 0) - input),
    cacheRead,
    cacheWrite: cacheWrite ?? (Number(raw?.prompt_tokens_details?.cache_write_tokens) || 0),
  };
}

/** The tokens that a stream is known to have used so far. The SDK reports usage only at a stream's end. */
export class RunningCount {
  private reported: Tokens = { input: 0, output: 0 };
  private deltas = 0;

  /** Each delta holds at least one token. */
  addDelta(): void {
    this.deltas++;
  }

  /** Reads the counts that Anthropic, Gemini and some Chat Completions servers send along the way. */
  read(event: unknown): void {
    const { usage, message, usageMetadata } = Object(event) as RawEvent;
    if (!usage && !message?.usage && !usageMetadata) return;
    const counts = { ...message?.usage, ...usageMetadata, ...usage, ...usage?.prompt_tokens_details } as Counts;
    const sum = (...keys: string[]) => keys.reduce((total, key) => total + (Number(counts[key]) || 0), 0);
    const output = sum("output_tokens", "completion_tokens", "candidatesTokenCount", "thoughtsTokenCount");
    const anthropicCache = sum("cache_read_input_tokens", "cache_creation_input_tokens");
    const input = sum("prompt_tokens", "promptTokenCount") || sum("input_tokens") + anthropicCache;
    const cacheRead = sum("cached_tokens", "cachedContentTokenCount") || sum("cache_read_input_tokens");
    const cacheWrite = sum("cache_write_tokens") || sum("cache_creation_input_tokens");
    this.reported = input ? { input, output, cacheRead, cacheWrite } : { ...this.reported, output };
  }

  get tokens(): Tokens | undefined {
    const output = Math.max(this.reported.output, this.deltas);
    return this.reported.input || output ? { ...this.reported, output } : undefined;
  }
}

export function charge(tokens: Tokens, prices: ModelSettings["prices"], ctx: Context): void {
  const { input, output, cacheRead = 0, cacheWrite = 0 } = tokens;
  const perMillion =
    prices &&
    Math.max(0, input - cacheRead - cacheWrite) * prices.input +
      cacheRead * (prices.cachedInput ?? prices.input) +
      cacheWrite * (prices.cacheWrite ?? prices.input * CACHE_WRITE_FACTOR) +
      output * prices.output;
  ctx.addUsage({ inputTokens: input, outputTokens: output, cost: perMillion && perMillion / 1e6 });
}
