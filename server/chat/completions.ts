import { randomUUID } from "node:crypto";
import type { FastifyReply } from "fastify";
import { z } from "zod";
import type { Usage } from "../../protocol/plugin/context.js";
import { type Endpoint, endpoint } from "../endpoint.js";
import type { Gateway } from "../gateway.js";
import { IDEMPOTENCY, idempotencyKey } from "../runs.js";
import { Id, named } from "../schemas.js";
import { EventStream } from "../sse.js";
import { asText } from "../text.js";
import type { Say } from "./answer-text.js";
import { ChatMessage, readMessages } from "./completion-messages.js";
import { type Outcome, openAiError, refuse, seconds, takeTurn } from "./turn.js";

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

type Head = { id: string; created: number; model: string };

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
        const { body, reply } = exchange;
        const { model, messages, user } = body;
        const turn = {
          agent: model,
          messages: readMessages(messages),
          user: user || undefined,
          runId: idempotencyKey(exchange),
        };
        const head: Head = { id: `chatcmpl-${randomUUID()}`, created: seconds(), model };
        const take = (say?: Say) => takeTurn(gateway, exchange, { ...turn, say });
        if (body.stream) return stream(take, head, body.stream_options?.include_usage === true, reply);

        const outcome = await take();
        if ("error" in outcome) return refuse(outcome, reply);
        const message = { role: "assistant" as const, content: asText(outcome.output), refusal: null };
        const choices = [{ index: 0, message, logprobs: null, finish_reason: "stop" as const }];
        return { ...head, object: "chat.completion" as const, choices, usage: tokens(outcome.result.usage) };
      },
    }),
  ];
}

async function stream(
  take: (say: Say) => Promise<Outcome>,
  head: Head,
  withUsage: boolean,
  reply: FastifyReply,
): Promise<FastifyReply> {
  const events = new EventStream(reply);
  const send = (fields: object) => events.send({ ...head, object: "chat.completion.chunk", ...fields });
  const choose = (delta: object, reason: string | null, extra?: object) =>
    send({ ...extra, choices: [{ index: 0, delta, logprobs: null, finish_reason: reason }] });
  let role: "assistant" | undefined = "assistant";
  let last: string | undefined;
  try {
    const outcome = await take((content, reroute) => {
      const delta = { role, content };
      role = undefined;
      return choose(delta, null, { reroute });
    });
    if ("error" in outcome) {
      if (!events.isOpen) return refuse(outcome, reply);
      events.send({ error: openAiError(outcome.error) });
      return reply;
    }
    choose({}, "stop");
    if (withUsage) send({ choices: [], usage: tokens(outcome.result.usage) });
    last = "data: [DONE]\n\n";
    return reply;
  } finally {
    events.end(last);
  }
}

function tokens({ inputTokens, outputTokens }: Usage) {
  return { prompt_tokens: inputTokens, completion_tokens: outputTokens, total_tokens: inputTokens + outputTokens };
}
