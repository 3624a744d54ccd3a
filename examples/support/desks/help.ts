import type { KnowledgeReply } from "conclave-agents";
import type { Context, ModelReply, ModelRequest } from "conclave-agents/plugin";
import { type Ticket, textOf } from "./ticket.ts";

export default async function help(ticket: Ticket, ctx: Context<{ model?: string } | undefined>): Promise<string> {
  const question = textOf(ticket);
  const [article] = (await ctx.request<KnowledgeReply>("articles", question)).passages;
  if (!article) {
    ctx.setDetails({ handoff: { to: "human", note: "No help article covers this." } });
    return "I have no article on that.";
  }

  ctx.setDetails({ sources: [article.source] });
  const model = ctx.config?.model;
  if (!model) return article.text;
  const instructions = `Answer the lamp shop's customer in two sentences, from this article alone:\n${article.text}`;
  const request: ModelRequest = {
    messages: [
      { role: "system", content: instructions },
      { role: "user", content: question },
    ],
  };
  return (await ctx.request<ModelReply>(model, request, { stream: true })).text || article.text;
}
