import { hash } from "node:crypto";
import { z } from "zod";
import type { Utterance } from "../../protocol/plugin/context.js";
import type { Part } from "../../protocol/plugin/parts.js";
import type { PausedDetails } from "../../protocol/plugin/waits.js";
import { type CheckedRequest, type Endpoint, endpoint } from "../endpoint.js";
import type { Gateway } from "../gateway.js";
import { Id, named } from "../schemas.js";
import { EventStream } from "../sse.js";
import { contentFrom, fileFrom } from "./parts.js";
import { refuse, type Turn, takeTurn } from "./turn.js";

const text = z.string().optional();
const UiPart = z.object({ type: z.string(), text, url: text, mediaType: text, filename: text });
const UiMessage = z.object({ id: text, role: z.enum(["system", "user", "assistant"]), parts: z.array(UiPart) });

const UiChatRequest = named(
  "UiChatRequest",
  z.object({
    id: Id.optional().describe("The conversation"),
    messages: z.array(UiMessage).min(1),
    trigger: text,
    messageId: z.string().nullish().describe("The message that is edited or answered again"),
    agent: text,
    user: Id.optional(),
  }),
);
type UiChatRequest = z.infer<typeof UiChatRequest>;

/** The AI SDK's UI message stream, at the address that `useChat` asks by default. */
export function uiStreamEndpoint(gateway: Gateway): Endpoint {
  return endpoint({
    method: "POST",
    url: "/api/chat",
    role: "customer",
    name: "sendUiMessage",
    summary: "Answer the last message of a useChat conversation",
    body: UiChatRequest,
    events: "the AI SDK's UI message chunks, then [DONE]",
    async handle(exchange) {
      const { reply } = exchange;
      const turn = await turnOf(gateway, exchange);
      const events = new EventStream(reply.header("x-vercel-ai-ui-message-stream", "v1"));
      let runId = "";
      let hasText = false;
      const say = (delta: string) => {
        if (!hasText) {
          events.send({ type: "start", messageMetadata: { runId } });
          events.send({ type: "text-start", id: "reply" });
          hasText = true;
        }
        return events.send({ type: "text-delta", id: "reply", delta });
      };
      const onStart = (id: string) => {
        runId = id;
      };
      try {
        const outcome = await takeTurn(gateway, exchange, { ...turn, say, onStart });
        if ("error" in outcome) {
          if (!events.isOpen) return refuse(outcome, reply);
          events.send({ type: "error", errorText: outcome.error.message });
          return reply;
        }
        events.send({ type: "text-end", id: "reply" });
        const { questions = [] } = outcome.result.ok ? {} : (outcome.result.details as PausedDetails);
        for (const { id, text, schema, to } of questions) {
          if (to === "user") events.send({ type: "data-question", id, data: { id, text, schema } });
        }
        events.send({ type: "finish", finishReason: "stop" });
        return reply;
      } finally {
        events.end("data: [DONE]\n\n");
      }
    },
  });
}

async function turnOf(gateway: Gateway, { body, caller }: CheckedRequest<UiChatRequest>): Promise<Turn> {
  const { app } = gateway;
  const { id: conversation, agent = app.entry, user } = body;
  const messages = body.messages.flatMap(({ role, parts }): Utterance[] =>
    role === "system" ? [] : [{ role, ...contentFrom(parts.flatMap(readPart)) }],
  );
  const turn: Turn = { agent, conversation, user, messages };
  const last = body.messages.at(-1);
  if (!app.records || conversation === undefined || !last?.id) return turn;

  // The message names its run, so that trying a failed one again goes on from the step that failed.
  const key = `chat-${hash("sha256", JSON.stringify([agent, user, conversation, last]), "base64url")}`;
  const earlier = await gateway.record(key, caller).catch(() => undefined);
  if (earlier) {
    const isTriedAgain = body.trigger === "regenerate-message";
    if (isTriedAgain && earlier.status === "done") return turn;
    return { ...turn, runId: key, isTriedAgain, messages: earlier.history ? messages : messages.slice(-1) };
  }
  // The stored conversation has tool results and staff replies that the client lacks. An edit replaces it.
  const owner = { user: caller.user ?? user, conversation };
  const isStored =
    !body.messageId && (await app.runs.list({ ...owner, limit: 1 })).runs.some((run) => run.user === owner.user);
  return { ...turn, runId: key, messages: isStored ? messages.slice(-1) : messages };
}

/** Steps, reasoning, tool calls and data in earlier replies are the client's own view, and are left out. */
function readPart({
  type,
  text,
  url = "",
  mediaType = "application/octet-stream",
  filename,
}: z.infer<typeof UiPart>): Part[] {
  if (type === "file") return [fileFrom(url, 'a file\'s "url"', mediaType, filename)];
  return type === "text" && text ? [{ type, text }] : [];
}
