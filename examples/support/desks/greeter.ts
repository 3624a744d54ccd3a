import type { Context } from "conclave-agents/plugin";
import { type Ticket, textOf } from "./ticket.ts";

/** Keeps "hi" and "thanks" out of the human queue. */
export default function greeter(ticket: Ticket, ctx: Context): string {
  const text = textOf(ticket);
  if (/^(thanks|thank you|bye)[ .!]*$/i.test(text)) return "You are welcome.";
  // An unclear message stays with the agent that has the conversation, and this one can do nothing for it.
  if (!/^(hi|hello|hey)[ .!]*$/i.test(text)) ctx.setDetails({ handoff: { to: "human" } });
  return "Hello. Ask me about an order, a payment or one of our lamps.";
}
