import type { ComponentChildren } from "preact";
import { link, runLink } from "../address.js";
import { conversationPath } from "../api/client.js";
import { streamed } from "../api/running.js";
import type { ConversationId, Message } from "../api/types.js";
import { type Resource, useResource } from "../api/use-resource.js";
import { brief, joined, moment } from "../ui/format.js";
import { Badge, Payload } from "../ui/parts.js";

export function useMessages(id: ConversationId | undefined): Resource<{ messages: Message[] }> {
  return useResource(id && conversationPath("conversations", id), { every: 1000 });
}

export const conversationLink = ({ conversation, user }: ConversationId): string =>
  link("conversations", { conversation, user });

export function Transcript({ messages, user }: { messages: Message[]; user?: string }) {
  const answered = new Set(messages.flatMap(({ role, runId }) => (role === "assistant" ? [runId] : [])));
  return (
    <ol class="transcript">
      {messages.flatMap((message) => {
        const { id, role, runId } = message;
        const isAwaited = role === "user" && runId !== undefined && !answered.has(runId);
        return [<Said key={id} message={message} user={user} />, isAwaited && <Awaited key={runId} runId={runId} />];
      })}
    </ol>
  );
}

function Said({ message, user }: { message: Message; user?: string }) {
  const { role, content, at, author, agent, runId, status, error, route, sources = [] } = message;
  const speaker = { user: user ?? "User", staff: author ?? "Staff", assistant: route?.agent ?? agent }[role];
  const routed =
    route && joined(`by ${route.by}`, route.by !== "fallback" && route.label !== route.agent && route.label);
  return (
    <Bubble
      from={role}
      about={joined(speaker, routed, moment(at))}
      runId={role === "assistant" ? runId : undefined}
      state={status === "done" ? undefined : status}
    >
      {content === null && error ? <p class="error">{error.message}</p> : <Payload value={content} />}
      {sources.length > 0 && <p class="sources">Sources: {sources.map(brief).join(", ")}</p>}
    </Bubble>
  );
}

function Awaited({ runId }: { runId: string }) {
  const text = streamed.value.get(runId);
  return (
    <Bubble from="assistant" runId={runId}>
      {text ? <Payload value={text} /> : <p class="muted">No reply yet…</p>}
    </Bubble>
  );
}

type BubbleProps = { from: string; about?: string; runId?: string; state?: string; children: ComponentChildren };

function Bubble({ from, about, runId, state, children }: BubbleProps) {
  return (
    <li data-from={from}>
      <div class="bubble">{children}</div>
      <small class="row">
        {about}
        {state && <Badge state={state} />}
        {runId && <a href={runLink(runId)}>View run</a>}
      </small>
    </li>
  );
}
