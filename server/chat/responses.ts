import type { FastifyReply } from "fastify";
import { z } from "zod";
import type { Usage } from "../../protocol/plugin/context.js";
import { type Endpoint, endpoint } from "../endpoint.js";
import type { Gateway } from "../gateway.js";
import { IDEMPOTENCY, idempotencyKey } from "../runs.js";
import { Id, named } from "../schemas.js";
import { EventStream } from "../sse.js";
import { asText } from "../text.js";
import { idOf, ResponseInput, readInput } from "./response-input.js";
import { type Outcome, openAiError, refuse, seconds, type Turn, takeTurn } from "./turn.js";

// Not strict: clients send instructions, sampling settings and tools of their own, and those are the agent's to choose.
const ResponseRequest = named(
  "ResponseRequest",
  z.object({
    model: z.string().describe("The agent"),
    input: ResponseInput,
    previous_response_id: z.string().nullish(),
    conversation: z.union([Id, z.object({ id: Id })]).nullish(),
    stream: z.boolean().nullish(),
    user: z.union([Id, z.literal("")]).nullish(),
  }),
);

const OutputText = z.object({ type: z.literal("output_text"), text: z.string(), annotations: z.array(z.unknown()) });
const OutputMessage = z.object({
  id: z.string(),
  type: z.literal("message"),
  role: z.literal("assistant"),
  status: z.enum(["in_progress", "completed"]),
  content: z.array(OutputText),
});

const ModelResponse = named(
  "ModelResponse",
  z.object({
    id: z.string(),
    object: z.literal("response"),
    created_at: z.int(),
    model: z.string(),
    status: z.enum(["in_progress", "completed", "failed"]),
    previous_response_id: z.string().nullable(),
    output: z.array(OutputMessage),
    usage: z.object({ input_tokens: z.number(), output_tokens: z.number(), total_tokens: z.number() }).nullable(),
  }),
);
type ModelResponse = z.infer<typeof ModelResponse>;

type Head = Pick<ModelResponse, "created_at" | "model" | "previous_response_id">;

/** OpenAI's Responses API, with agents as the models. */
export function responsesEndpoint(gateway: Gateway): Endpoint {
  return endpoint({
    method: "POST",
    url: "/v1/responses",
    role: "customer",
    name: "createResponse",
    summary: "Run an agent on the last message, after the earlier ones or an earlier response",
    headers: IDEMPOTENCY,
    body: ResponseRequest,
    response: ModelResponse,
    events: "the Responses API's events for one text message",
    async handle(exchange) {
      const { body, caller, reply } = exchange;
      const { model, conversation, previous_response_id: previous = null } = body;
      const turn: Turn = {
        agent: model,
        messages: await readInput(gateway, caller, body.input, previous),
        conversation: typeof conversation === "string" ? conversation : conversation?.id,
        user: body.user || undefined,
        runId: idempotencyKey(exchange),
      };
      const head: Head = { created_at: seconds(), model, previous_response_id: previous };
      if (body.stream)
        return stream((listeners) => takeTurn(gateway, exchange, { ...turn, ...listeners }), head, reply);
      const outcome = await takeTurn(gateway, exchange, turn);
      if ("error" in outcome) return refuse(outcome, reply);
      return completed(head, outcome.runId, asText(outcome.output), outcome.result.usage);
    },
  });
}

async function stream(
  take: (listeners: Pick<Turn, "say" | "onStart">) => Promise<Outcome>,
  head: Head,
  reply: FastifyReply,
): Promise<FastifyReply> {
  const events = new EventStream(reply);
  let [sent, runId, text] = [0, "", ""];
  const send = (type: string, fields: object) => events.send({ type, sequence_number: sent++, ...fields }, type);
  const place = () => ({ item_id: idOf("msg", runId), output_index: 0, content_index: 0 });
  // Nothing is sent before the first text, so that a run that fails at once still gets an error status.
  const open = () => {
    send("response.created", { response: begun(head, runId) });
    send("response.output_item.added", {
      output_index: 0,
      item: { ...message(runId, ""), status: "in_progress", content: [] },
    });
    send("response.content_part.added", { ...place(), part: outputText("") });
  };
  try {
    const outcome = await take({
      onStart(id) {
        runId = id;
      },
      say(delta) {
        if (sent === 0) open();
        text += delta;
        return send("response.output_text.delta", { ...place(), delta, logprobs: [] });
      },
    });
    if ("error" in outcome) {
      if (!events.isOpen) return refuse(outcome, reply);
      const error = openAiError(outcome.error);
      send("error", { code: error.code, message: error.message, param: null, error });
      send("response.failed", { response: { ...begun(head, runId), status: "failed", error } });
      return reply;
    }
    send("response.output_text.done", { ...place(), text, logprobs: [] });
    send("response.content_part.done", { ...place(), part: outputText(text) });
    send("response.output_item.done", { output_index: 0, item: message(runId, text) });
    send("response.completed", { response: completed(head, runId, text, outcome.result.usage) });
    return reply;
  } finally {
    events.end();
  }
}

function outputText(text: string): z.infer<typeof OutputText> {
  return { type: "output_text", text, annotations: [] };
}

function message(runId: string, text: string): z.infer<typeof OutputMessage> {
  return {
    id: idOf("msg", runId),
    type: "message",
    role: "assistant",
    status: "completed",
    content: [outputText(text)],
  };
}

function begun(head: Head, runId: string): ModelResponse {
  return { id: idOf("resp", runId), object: "response", ...head, status: "in_progress", output: [], usage: null };
}

function completed(head: Head, runId: string, text: string, { inputTokens, outputTokens }: Usage): ModelResponse {
  const usage = { input_tokens: inputTokens, output_tokens: outputTokens, total_tokens: inputTokens + outputTokens };
  return { ...begun(head, runId), status: "completed", output: [message(runId, text)], usage };
}
