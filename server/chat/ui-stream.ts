import type { PausedDetails } from "../../protocol/plugin/waits.js";
import { type Endpoint, endpoint } from "../endpoint.js";
import type { Gateway } from "../gateway.js";
import { EventStream } from "../sse.js";
import { refuse, takeTurn } from "./turn.js";
import { turnOf, UiChatRequest } from "./ui-messages.js";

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
      const { body, caller, reply } = exchange;
      const turn = await turnOf(gateway, caller, body);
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
