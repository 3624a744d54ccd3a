import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { ChatOpenAI } from "@langchain/openai";
import { generateText, streamText } from "ai";
import OpenAI from "openai";

export type Ask = { stream?: boolean; user?: string; signal?: AbortSignal };
type Chat = (url: string, text: string, options?: Ask) => Promise<string>;

async function join<T>(pieces: AsyncIterable<T>, textOf: (piece: T) => string): Promise<string> {
  let text = "";
  for await (const piece of pieces) text += textOf(piece);
  return text;
}

/** Real chat clients, each with its default retries. */
export const CLIENTS: Record<string, Chat> = {
  async openai(url, content, { stream, user, signal } = {}) {
    const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat;
    const request = { model: "main", user, messages: [{ role: "user" as const, content }] };
    if (stream) return (await completions.stream(request, { signal }).finalContent()) ?? "";
    return (await completions.create(request, { signal })).choices[0]!.message.content!;
  },
  async "AI SDK"(url, prompt, { stream, user, signal } = {}) {
    const model = createOpenAICompatible({ name: "desk", baseURL: `${url}/v1` })("main");
    const request = { model, prompt, abortSignal: signal, providerOptions: { desk: { user } } };
    if (!stream) return (await generateText(request)).text;
    return join(streamText({ ...request, onError() {} }).fullStream, (part) => {
      if (part.type === "error") throw part.error;
      return part.type === "text-delta" ? part.text : "";
    });
  },
  async LangChain(url, text, { stream, user, signal } = {}) {
    const model = new ChatOpenAI({ model: "main", apiKey: "none", user, configuration: { baseURL: `${url}/v1` } });
    if (stream) return join(await model.stream(text, { signal }), (piece) => piece.text);
    return (await model.invoke(text, { signal })).text;
  },
};
