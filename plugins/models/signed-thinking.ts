// Claude's signature on a thought covers the tools and all messages before it. Once one of those has changed, as when
// memory is trimmed or a tool group is opened, the thought is refused. Each thought is therefore marked with a digest
// of the prompt that it followed.

import { createHash, type Hash } from "node:crypto";
import type {
  LanguageModelV3CallOptions,
  LanguageModelV3Content,
  LanguageModelV3Message,
  SharedV3ProviderOptions,
} from "@ai-sdk/provider";

type Options = LanguageModelV3CallOptions;

function isSigned(annotations: SharedV3ProviderOptions | undefined): boolean {
  return Object.values(annotations ?? {}).some((fields) => fields.signature ?? fields.redactedData);
}

function hashOf(tools: Options["tools"]): Hash {
  return createHash("sha256").update(JSON.stringify(tools ?? []));
}

/** Marks the signed thoughts of a reply, in place. */
export function markThinking(content: LanguageModelV3Content[], { tools, prompt }: Options): void {
  const signed = content.filter((part) => part.type === "reasoning" && isSigned(part.providerMetadata));
  if (!signed.length) return;
  const hash = hashOf(tools);
  for (const message of prompt) hash.update(JSON.stringify(message));
  const prefix = hash.digest("base64url");
  for (const part of signed) part.providerMetadata = { ...part.providerMetadata, conclave: { prefix } };
}

/** Leaves out the signed thoughts that no longer follow the prompt that they were made for. */
export function withoutStaleThinking(options: Options): Options {
  const hash = hashOf(options.tools);
  const prompt: LanguageModelV3Message[] = [];
  for (const message of options.prompt) {
    for (const kept of keepThoughts(message, (prefix) => prefix === hash.copy().digest("base64url"))) {
      prompt.push(kept);
      hash.update(JSON.stringify(kept));
    }
  }
  return { ...options, prompt };
}

export function withoutSignedThinking(options: Options): Options {
  return { ...options, prompt: options.prompt.flatMap((message) => keepThoughts(message, () => false)) };
}

/** Returns the message with only the signed thoughts that pass the test, or nothing if no part is left. */
function keepThoughts(
  message: LanguageModelV3Message,
  isValid: (prefix: unknown) => boolean,
): LanguageModelV3Message[] {
  if (message.role !== "assistant") return [message];
  const content = message.content.filter(
    ({ type, providerOptions }) =>
      type !== "reasoning" || !isSigned(providerOptions) || isValid(providerOptions?.conclave?.prefix),
  );
  return content.length ? [{ ...message, content }] : [];
}
