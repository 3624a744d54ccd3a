import { z } from "zod";
import type { ConversationId, ConversationMessage } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import { LONGEST_TIMER } from "../protocol/settings/schemas.js";
import { whenAborted } from "../protocol/util/signals.js";
import { type CheckedRequest, check, type Endpoint, endpoint, header } from "./endpoint.js";
import type { Gateway } from "./gateway.js";
import { type Caller, requireRole, userInQuestion } from "./identity/caller.js";
import { visibleMessage } from "./identity/visible.js";
import { Id, named, next, Page, Problem, Route, Status, Time } from "./schemas.js";
import { EventStream } from "./sse.js";

export const Message = named(
  "Message",
  z.object({
    id: z.string(),
    role: z.enum(["user", "assistant", "staff"]),
    content: z.unknown().describe("Null for the reply of a run that failed or was cancelled"),
    at: Time,
    author: z.string().optional(),
    runId: z.string().optional(),
    agent: z.string().optional(),
    status: Status.optional().describe("How the run ended, on its reply"),
    error: Problem.optional(),
    route: Route.optional(),
    sources: z.array(z.unknown()).optional(),
  }),
);
export type Message = z.infer<typeof Message>;

const name = { conversation: z.string(), user: z.string().optional() };
const Deleted = named("DeletedConversation", z.object(name));
const Conversation = named("Conversation", z.object({ ...name, messages: z.array(Message) }));
const Summary = z.object({ ...name, updatedAt: Time, latest: z.array(Message).describe("Of its latest run") });
const Conversations = named("Conversations", z.object({ conversations: z.array(Summary), next }));

export const Owner = z.strictObject({
  user: Id.or(z.literal("")).optional().describe("Whose it is. By default, the caller's. Empty for one with no user"),
});
const Follow = Owner.extend({
  after: z.string().optional().describe("The id of the last message that the client has"),
});

/** The conversation that a request's `:id` and `user` name. A customer can name only their own. */
export function conversationOf({ id, query, caller }: CheckedRequest<unknown, { user?: string }>): ConversationId {
  return { conversation: check(Id, id), user: userInQuestion(caller, (query.user ?? caller.user) || undefined) };
}

export function conversationEndpoints(gateway: Gateway): Endpoint[] {
  const { conversations } = gateway.app;
  return [
    endpoint({
      method: "GET",
      url: "/v1/conversations",
      role: "customer",
      name: "listConversations",
      summary: "List conversations, those with the latest runs first",
      query: Page.extend({ user: Id.optional() }),
      response: Conversations,
      async handle({ query, caller }) {
        const user = userInQuestion(caller, query.user);
        const page = await conversations.list({ ...query, user, agents: gateway.agents() });
        const shown = page.conversations.map((each) => ({ ...each, latest: show(gateway, caller, each.latest) }));
        return { conversations: shown, next: page.next };
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/conversations/:id",
      role: "customer",
      name: "getConversation",
      summary: "Read a conversation as messages, oldest first",
      query: Owner,
      response: Conversation,
      async handle(exchange) {
        const id = conversationOf(exchange);
        return { ...id, messages: await readConversation(gateway, exchange.caller, id) };
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/conversations/:id/events",
      role: "customer",
      name: "followConversation",
      summary: "Follow a conversation, which need not have begun",
      query: Follow,
      headers: { "Last-Event-ID": "As `after`" },
      events: "A `message` for each that was said, and then for each new one",
      handle: (exchange) => follow(gateway, exchange),
    }),
    endpoint({
      method: "DELETE",
      url: "/v1/conversations/:id",
      role: "customer",
      name: "deleteConversation",
      summary: "Delete a conversation with its runs and memories; only the operator can delete another's",
      query: Owner,
      response: Deleted,
      async handle(exchange) {
        const { caller } = exchange;
        const id = conversationOf(exchange);
        if (id.user !== caller.user) requireRole(caller, "operator");
        await readConversation(gateway, caller, id);
        // A refusal must come before the gateway cancels the requests that it is serving.
        await conversations.stop(id);
        await gateway.deleteConversation(id);
        return id;
      },
    }),
  ];
}

/** Leaves out the runs of agents that are not exposed, and words a pause as chat clients are told it. */
function show(gateway: Gateway, caller: Caller, messages: ConversationMessage[]): ConversationMessage[] {
  return messages.flatMap(({ needsApproval = false, ...message }) => {
    const { agent, status, content } = message;
    if (agent !== undefined && !gateway.app.exposes(agent)) return [];
    return visibleMessage(
      caller,
      status === "paused" ? { ...message, content: content ?? gateway.waitingReply(needsApproval) } : message,
    );
  });
}

export async function readConversation(
  gateway: Gateway,
  caller: Caller,
  id: ConversationId,
): Promise<ConversationMessage[]> {
  const messages = show(gateway, caller, await gateway.app.conversations.read(id));
  if (messages.length > 0) return messages;
  throw new ConclaveError("NOT_FOUND", `there is no recorded conversation "${id.conversation}"`);
}

/** The stream ends when the client leaves, when its token expires or its session ends, or when the server closes. */
async function follow(gateway: Gateway, exchange: CheckedRequest<unknown, z.infer<typeof Follow>>) {
  const { caller, query, request, reply } = exchange;
  const id = conversationOf(exchange);
  const lastEvent = header(request, "last-event-id");
  const after = lastEvent === undefined ? query.after : Buffer.from(lastEvent, "base64url").toString();
  const release = gateway.limits.holdFollower(caller);
  const ending = new AbortController();
  const end = () => ending.abort();
  const expiry = setTimeout(end, Math.min(LONGEST_TIMER, (caller.expiresAt ?? Infinity) - Date.now()));
  const unwatch = whenAborted(gateway.closing, end);
  if (reply.raw.once("close", end).destroyed) end();
  const events = new EventStream(reply);
  try {
    events.open();
    if (request.method === "HEAD") return reply;
    for await (const message of gateway.app.conversations.follow(id, { after, signal: ending.signal })) {
      if (!(await request.isStillSignedIn())) break;
      // A message's id holds its run's, which may be any text, and an event's id must fit in a header.
      const eventId = Buffer.from(message.id).toString("base64url");
      for (const shown of show(gateway, caller, [message])) await events.send(shown, "message", eventId);
    }
  } catch (error) {
    gateway.app.log.warn({ err: error }, "could not follow a conversation");
  } finally {
    events.end();
    clearTimeout(expiry);
    unwatch();
    release?.();
  }
  return reply;
}
