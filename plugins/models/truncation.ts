import type { LanguageModelV3CallOptions } from "@ai-sdk/provider";
import { ConclaveError } from "../../protocol/errors.js";

/** Tokenizers split text at least this finely: into words, numbers, and a few characters of Chinese or Japanese. */
const AT_LEAST_A_TOKEN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]{1,4}|[\p{L}\p{M}'’]{1,16}|\p{N}{1,3}/gu;

/** Notices when a server such as Ollama has cut a prompt to fit its window, which only its count of tokens shows. */
export class TruncationCheck {
  private hasCut = false;
  private longestRead = 0;

  /** After one cut, the reply to a long prompt is checked before it is shown, so that an agent can try a shorter one. */
  allowsStreaming(options: LanguageModelV3CallOptions): boolean {
    return !this.hasCut || fewestTokens(options) < this.longestRead / 2;
  }

  assertWhole(options: LanguageModelV3CallOptions, read: number, plugin: string): void {
    this.longestRead = Math.max(this.longestRead, read);
    const sent = fewestTokens(options);
    if (read >= sent) return;
    this.hasCut = true;
    const problem = `model "${plugin}" has a full context window: Ollama read ${read} tokens of at least ${sent}`;
    throw new ConclaveError("TOO_LARGE", `${problem}; start it with a larger OLLAMA_CONTEXT_LENGTH`);
  }
}

/** A lower bound. It leaves out reasoning and schemas, which a chat template may drop. */
function fewestTokens({ prompt, tools = [] }: LanguageModelV3CallOptions): number {
  const texts = tools.map((tool) => (tool.type === "function" && tool.description) || "");
  for (const { content } of prompt) {
    if (typeof content === "string") texts.push(content);
    else {
      for (const part of content) {
        if (part.type === "text") texts.push(part.text);
        else if (part.type === "tool-result" && part.output.type === "text") texts.push(part.output.value);
      }
    }
  }
  return texts.reduce((total, text) => total + (text.match(AT_LEAST_A_TOKEN)?.length ?? 0), 0);
}
