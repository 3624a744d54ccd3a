import type { Context } from "conclave-agents/plugin";
import orders from "../data/orders.json" with { type: "json" };
import { orderNumber, type Ticket } from "./ticket.ts";

type Order = {
  item: string;
  status: "packing" | "shipped" | "delivered" | "cancelled" | "lost";
  date: string;
  tracking?: string;
};

export default function shipping(ticket: Ticket, ctx: Context): string {
  const id = orderNumber(ticket);
  if (!id) return "What is your order number? It looks like A-1042.";
  const order = (orders as Record<string, Order>)[id];
  if (!order) return `I cannot find order ${id}. Could you check the number?`;

  const subject = `Order ${id} (${order.item})`;
  switch (order.status) {
    case "packing":
      return `${subject} is being packed and ships on ${order.date}.`;
    case "shipped":
      return `${subject} shipped on ${order.date}; its tracking number is ${order.tracking}.`;
    case "delivered":
      return `${subject} was delivered on ${order.date}.`;
    case "cancelled":
      ctx.setDetails({ handoff: { to: "billing", note: `${subject} was cancelled on ${order.date}.` } });
      return `${subject} was cancelled.`;
    case "lost":
      ctx.setDetails({ handoff: { to: "human", note: `${subject} was reported lost on ${order.date}.` } });
      return `${subject} is lost.`;
  }
}
