import { ConclaveError, type ErrorData } from "../errors.js";
import type { Chunk, Context, Reply } from "../plugin/context.js";
import type { ModelReply } from "../plugin/model.js";
import { type ChatRequest, toCompletion, toModelRequest } from "./chat-completions.js";

type Ask = (stream?: (chunk: Chunk) => Promise<void>) => Promise<Reply<ModelReply>>;

/** The options of an OpenAI client. The key and the address are placeholders, which such clients insist on. */
export type ModelClientOptions = { apiKey: string; baseURL: string; fetch: typeof fetch };

/**
 * Returns the options with which an OpenAI client of Chat Completions reaches model plugins through `ctx`, with no key
 * and no network. The client's `model` is the plugin's name.
 */
export function modelClientOptions(ctx: Pick<Context, "ask">): ModelClientOptions {
  const replies = new Map<string, ModelReply>();
  let count = 0;
  const send = async (http: Request): Promise<Response> => {
    if (!http.url.endsWith("/chat/completions")) {
      const problem = `models are reached by Chat Completions, and not by ${new URL(http.url).pathname}`;
      throw new ConclaveError("INVALID_INPUT", `${problem}; set the client to use that API`);
    }
    const chat = (await http.json()) as ChatRequest;
    const { model = "" } = chat;
    const request = toModelRequest(chat, replies);
    // The id must be the same when a run is replayed.
    const head = { id: `chatcmpl-${++count}`, created: 0, model };
    const ask: Ask = async (stream) => {
      const reply = await ctx.ask<ModelReply>(model, request, { decision: true, stream, signal: http.signal });
      const call = reply.ok && reply.output.toolCalls?.[0];
      if (call) replies.set(call.id, reply.output);
      return reply;
    };
    if (chat.stream) return streamed(ask, head);
    const reply = await ask();
    if (!reply.ok) return failure(reply.error);
    return Response.json({ ...head, object: "chat.completion", ...toCompletion("message", reply.output, reply.usage) });
  };
  return {
    apiKey: "none",
    baseURL: "http://conclave.invalid/v1",
    fetch: (url, init) => send(new Request(url, init)).catch((error) => failure(ConclaveError.from(error))),
  };
}

/** No client retries a 400. The model plugin has already retried what was worth it. */
function failure({ code, message }: ErrorData): Response {
  return Response.json({ error: { code, message } }, { status: 400 });
}

function streamed(ask: Ask, head: object): Response {
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const encoder = new TextEncoder();
  const emit = (data: object) =>
    writer.write(encoder.encode(`data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...data })}\n\n`));
  const pump = async () => {
    let hasText = false;
    const reply = await ask(async ({ type, text }) => {
      if (type !== "text") return;
      hasText = true;
      await emit({ choices: [{ index: 0, delta: { role: "assistant", content: text } }] });
    });
    if (!reply.ok) await emit({ error: { code: reply.error.code, message: reply.error.message } });
    else await emit(toCompletion("delta", hasText ? { ...reply.output, text: "" } : reply.output, reply.usage));
    await writer.close();
  };
  pump().catch((error) => writer.abort(error));
  return new Response(readable, { headers: { "content-type": "text/event-stream" } });
}
