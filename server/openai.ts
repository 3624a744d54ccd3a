import { randomUUID } from "node:crypto";
import type { FastifyReply } from "fastify";
import { z } from "zod";
import type { ErrorData } from "../protocol/errors.js";
import type { Json } from "../protocol/json.js";
import type { Chunk, Usage } from "../protocol/plugin/context.js";
import { httpClient } from "./client.js";
import { type Endpoint, endpoint, header } from "./endpoint.js";
import { fail, invitesRetry, statusOfRun } from "./errors.js";
import type { ClientRunOptions, Gateway } from "./gateway.js";
import { ChatMessage, readMessages } from "./openai-messages.js";
import { IDEMPOTENCY, idempotencyKey, nameRun } from "./runs.js";
import { Id, named } from "./schemas.js";
import { EventStream } from "./sse.js";
import { asText } from "./text.js";
import { inputFromText } from "./text-input.js";

// Not strict: clients send sampling settings and tools of their own, and those are the agent's to choose.
const ChatRequest = named(
  "ChatRequest",
  z.object({
    model: z.string().describe("The agent"),
    messages: z.array(ChatMessage).min(1),
    stream: z.boolean().nullish(),
    stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
    n: z.literal(1).nullish(),
    user: z.union([Id, z.literal("")]).nullish(),
  }),
);

const ChatCompletion = named(
  "ChatCompletion",
  z.object({
    id: z.string(),
    object: z.literal("chat.completion"),
    created: z.int(),
    model: z.string(),
    choices: z.array(
      z.object({
        index: z.int(),
        message: z.object({ role: z.literal("assistant"), content: z.string(), refusal: z.null() }),
        logprobs: z.null(),
        finish_reason: z.literal("stop"),
      }),
    ),
    usage: z.object({ prompt_tokens: z.number(), completion_tokens: z.number(), total_tokens: z.number() }),
  }),
);

const Model = named(
  "Model",
  z.object({ id: z.string(), object: z.literal("model"), created: z.int(), owned_by: z.string() }),
);
const Models = named("Models", z.object({ object: z.literal("list"), data: z.array(Model) }));

/** Streamed text cannot be taken back, so this notice tells the reader that it was not the answer. */
const TAKEOVER = "\n\n[Another agent takes over.]\n\n";

type Head = { id: string; created: number; model: string };

/** How a run ended, for a chat client. A pause is a reply like any other. */
type Outcome = { output: Json; usage: Usage } | Failure;
type Failure = { error: ErrorData; mayRetry: boolean };

/** The part of OpenAI's API that a chat client needs, with agents as the models. */
export function openAiEndpoints(gateway: Gateway): Endpoint[] {
  const created = seconds();
  const model = (id: string) => ({ id, object: "model" as const, created, owned_by: "conclave" });

  return [
    endpoint({
      method: "GET",
      url: "/v1/models",
      role: "customer",
      name: "listModels",
      summary: "List the exposed agents, as OpenAI models",
      response: Models,
      handle: async () => ({ object: "list" as const, data: gateway.agents().map(model) }),
    }),
    endpoint({
      method: "GET",
      url: "/v1/models/:id",
      role: "customer",
      name: "getModel",
      summary: "Read an exposed agent, as an OpenAI model",
      response: Model,
      handle: async ({ id }) => model((await gateway.describe(id)).name),
    }),
    endpoint({
      method: "POST",
      url: "/v1/chat/completions",
      role: "customer",
      name: "createChatCompletion",
      summary: "Run an agent on the last message, with the earlier ones as history",
      headers: IDEMPOTENCY,
      body: ChatRequest,
      response: ChatCompletion,
      events: "`chat.completion.chunk` objects, then [DONE]",
      async handle(exchange) {
        const { body, caller, request, reply } = exchange;
        const client = httpClient(reply, request.body);
        const { last, history } = readMessages(body.messages);
        const input = last.parts
          ? { parts: last.parts }
          : await inputFromText(last.content, () => gateway.describe(body.model));
        const requested: ClientRunOptions = {
          ...{ agent: body.model, history, user: body.user || undefined },
          ...{ runId: idempotencyKey(exchange), traceparent: header(request, "traceparent") },
        };
        const head: Head = { id: `chatcmpl-${randomUUID()}`, created: seconds(), model: body.model };
        // The finished steps of a retried run stream nothing, so its pieces would not add up to the answer.
        const isRetry =
          body.stream && requested.runId !== undefined && (await gateway.isRecorded(requested.runId, caller));
        const start = async (onChunk?: ClientRunOptions["onChunk"]): Promise<Outcome> => {
          const active = await gateway.start(input, { ...requested, onChunk: isRetry ? undefined : onChunk }, client);
          nameRun(reply, active);
          const result = await active.result;
          if (result.ok) return result;
          const { error, usage } = result;
          if (error.code === "PAUSED") return { output: gateway.pausedReply(result), usage };
          return { error, mayRetry: await gateway.mayRetry(result, requested.runId !== undefined) };
        };
        if (body.stream) return stream(start, head, body.stream_options?.include_usage === true, reply);

        const result = await start();
        if ("error" in result) return refuse(result, reply);
        const message = { role: "assistant" as const, content: asText(result.output), refusal: null };
        const choices = [{ index: 0, message, logprobs: null, finish_reason: "stop" as const }];
        return { ...head, object: "chat.completion" as const, choices, usage: tokens(result.usage) };
      },
    }),
  ];
}

async function stream(
  start: (onChunk: ClientRunOptions["onChunk"]) => Promise<Outcome>,
  head: Head,
  withUsage: boolean,
  reply: FastifyReply,
): Promise<FastifyReply> {
  const events = new EventStream(reply);
  const send = (fields: object) => events.send({ ...head, object: "chat.completion.chunk", ...fields });
  const choose = (delta: object, reason: string | null, extra?: object) =>
    send({ ...extra, choices: [{ index: 0, delta, logprobs: null, finish_reason: reason }] });
  // The text that the current agent has streamed.
  let said = "";
  let isRerouted = false;
  let isAfterTool = false;
  const say = (content: string) => {
    const role = said || isRerouted ? undefined : "assistant";
    // The client sees no tool call, so the text on either side of one would run together.
    const gap = isAfterTool && said && !content.startsWith("\n\n") ? "\n\n" : "";
    isAfterTool = false;
    said += content;
    return choose({ role, content: gap + content }, null);
  };
  const relay = ({ type, text, agent }: Chunk) => {
    if (type === "tool-call") isAfterTool = true;
    if (type === "reroute" && said) {
      said = "";
      isRerouted = true;
      return choose({ content: TAKEOVER }, null, { reroute: { agent } });
    }
    const isRoutersGap = isRerouted && !said && text === "\n\n";
    return type === "text" && typeof text === "string" && !isRoutersGap ? say(text) : undefined;
  };

  let last: string | undefined;
  try {
    const result = await start(relay);
    if ("error" in result) {
      if (!events.isOpen) return refuse(result, reply);
      events.send({ error: openAiError(result.error, statusOfRun(result.error)) });
      return reply;
    }
    const rest = notYetStreamed(result.output, said);
    if (rest || !said) say(rest);
    choose({}, "stop");
    if (withUsage) send({ choices: [], usage: tokens(result.usage) });
    last = "data: [DONE]\n\n";
    return reply;
  } finally {
    events.end(last);
  }
}

/** A chat client sees only the stream, so it must hold the answer even if the agent streamed none or part of it. */
function notYetStreamed(output: Json, said: string): string {
  const answer = output === null && said ? "" : asText(output);
  if (answer.startsWith(said)) return answer.slice(said.length);
  return said.trimEnd().endsWith(answer.trim()) ? "" : `\n\n${answer}`;
}

/** The AI SDK and LangChain read the status alone. 400 is one that no client retries, and 503 one that all do. */
function refuse({ error, mayRetry }: Failure, reply: FastifyReply): FastifyReply {
  const usual = statusOfRun(error);
  const status = mayRetry ? (invitesRetry(usual) ? usual : 503) : usual === 413 ? usual : 400;
  fail(reply, error, status, mayRetry);
  // Without a key, a retry is a whole new run, so the clients that can be told leave that choice to their program.
  if (!reply.request.headers["idempotency-key"]) reply.header("x-should-retry", "false");
  return reply.send({ error: openAiError(error, usual) });
}

function openAiError(error: ErrorData, status: number): object {
  return { ...error, type: status >= 500 ? "server_error" : "invalid_request_error" };
}

function tokens({ inputTokens, outputTokens }: Usage) {
  return { prompt_tokens: inputTokens, completion_tokens: outputTokens, total_tokens: inputTokens + outputTokens };
}

function seconds(): number {
  return Math.floor(Date.now() / 1000);
}
