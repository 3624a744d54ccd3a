import { z } from "zod";
import { ConclaveError } from "../protocol/errors.js";
import { conversationOf, Message, Owner, readConversation } from "./conversations.js";
import { type CheckedRequest, type Endpoint, endpoint } from "./endpoint.js";
import type { Gateway } from "./gateway.js";
import { Approve, Id, named, next, Page, Time } from "./schemas.js";

const name = { conversation: z.string(), user: z.string().optional() };
const fields = {
  ...name,
  agent: z.string().describe("The agent that the user was talking to"),
  desk: z.string(),
  runId: z.string().describe("The run that handed it over"),
  since: Time,
  from: z.string().optional(),
  reason: z.string().optional(),
  waitingSince: Time.optional().describe("The oldest message that no member of staff has answered"),
  last: z.object({ role: z.enum(["user", "staff"]), content: z.string(), at: Time, author: z.string().optional() }),
};
const Queue = named("Handoffs", z.object({ handoffs: z.array(z.object(fields)), total: z.int(), next }));
const Handoff = named("Handoff", z.object({ ...fields, messages: z.array(Message) }));
export type Queue = z.infer<typeof Queue>;
export type Handoff = z.infer<typeof Handoff>;
const Released = named("ReleasedConversation", z.object(name));
const Reply = named(
  "StaffReply",
  z.strictObject({
    text: z.string().min(1),
    key: Id.optional().describe("A reply with a key that the conversation has already is not added again"),
    by: Approve.shape.by,
  }),
);

export function handoffEndpoints(gateway: Gateway): Endpoint[] {
  const { handoffs } = gateway.app;
  const find = async (exchange: CheckedRequest<unknown, { user?: string }>) => {
    const id = conversationOf(exchange);
    // A member of staff who names no user means a conversation that has none, and not their own.
    id.user = exchange.query.user || undefined;
    const handoff = await handoffs.get(id);
    if (!gateway.app.exposes(handoff.agent))
      throw new ConclaveError("NOT_FOUND", `the queue has no conversation "${id.conversation}"`);
    return { id, handoff };
  };

  return [
    endpoint({
      method: "GET",
      url: "/v1/handoffs",
      role: "staff",
      name: "listHandoffs",
      summary: "List and count the conversations that people have, oldest first",
      query: Page.extend({ desk: z.string().optional(), user: Id.optional() }),
      response: Queue,
      handle: ({ query }) => handoffs.list({ ...query, agents: gateway.agents() }),
    }),
    endpoint({
      method: "GET",
      url: "/v1/handoffs/:id",
      role: "staff",
      name: "getHandoff",
      summary: "Read a conversation that people have, with the reason for its handoff",
      query: Owner,
      response: Handoff,
      async handle(exchange) {
        const { id, handoff } = await find(exchange);
        return { ...handoff, messages: await readConversation(gateway, exchange.caller, id) };
      },
    }),
    endpoint({
      method: "POST",
      url: "/v1/handoffs/:id/reply",
      role: "staff",
      name: "replyToHandoff",
      summary: "Reply to the user",
      query: Owner,
      body: Reply,
      response: Message,
      async handle(exchange) {
        const { caller, body } = exchange;
        const { id } = await find(exchange);
        const decider = gateway.decider(id, caller);
        return handoffs.reply(id, body.text, { key: body.key, by: caller.user ?? body.by ?? decider });
      },
    }),
    endpoint({
      method: "POST",
      url: "/v1/handoffs/:id/release",
      role: "staff",
      name: "releaseHandoff",
      summary: "Give the conversation back to its agents",
      query: Owner,
      response: Released,
      async handle(exchange) {
        const { id } = await find(exchange);
        await handoffs.release(id);
        return id;
      },
    }),
  ];
}
