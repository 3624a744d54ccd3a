import type { Context } from "conclave-agents/plugin";
import { z } from "zod";
import data from "../data/payments.json" with { type: "json" };
import { orderNumber, type Ticket } from "./ticket.ts";

// A customer must never be told a sum that was misread.
const Payments = z.array(
  z.object({ order: z.string(), kind: z.enum(["charge", "refund"]), cents: z.int(), date: z.string() }),
);

export default function billing(ticket: Ticket, ctx: Context): string {
  const id = orderNumber(ticket);
  if (!id) return "Which order is this about? Its number looks like A-1042.";
  const payments = Payments.parse(data).filter(({ order }) => order === id);
  if (payments.length === 0) return `I see no payment for order ${id}. Could you check the number?`;

  const entries = payments.map(({ kind, cents, date }) => `a ${kind} of ${dollars(cents)} on ${date}`);
  const paid = payments.reduce((sum, { kind, cents }) => sum + (kind === "charge" ? cents : -cents), 0);
  const statement = `Order ${id} has ${entries.join(" and ")}`;
  // Only a person may send money back.
  const standing = payments.reduce((count, { kind }) => count + (kind === "charge" ? 1 : -1), 0);
  if (standing > 1) ctx.setDetails({ handoff: { to: "human", note: `${statement}. Refund the second.` } });
  return `${statement}. In all you have paid ${dollars(paid)}.`;
}

function dollars(cents: number): string {
  return `$${(cents / 100).toFixed(2)}`;
}
