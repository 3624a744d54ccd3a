import { appendFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { Context } from "conclave-agents/plugin";
import { type Ticket, textOf } from "./ticket.ts";

/** Queues the ticket for a person, with the conversation so far and any desk's note. */
export default async function human(ticket: Ticket, ctx: Context<{ queue: string }>): Promise<string> {
  const queue = resolve(ctx.dir, ctx.config.queue);
  const entry = { run: ctx.runId, conversation: ctx.conversation, text: textOf(ticket), history: ctx.history };
  await appendFile(queue, `${JSON.stringify(entry)}\n`);
  return "I have passed this to a person, who will write back to you.";
}
