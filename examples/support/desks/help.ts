import type { Context, ModelReply, ModelRequest } from "conclave-agents/plugin";
import { readData, type Ticket, textOf } from "./ticket.ts";

type Article = { title: string; keywords: string[]; text: string };

export default async function help(ticket: Ticket, ctx: Context<{ model?: string } | undefined>): Promise<string> {
  const question = textOf(ticket);
  const lower = question.toLowerCase();
  const hits = ({ keywords }: Article): number => keywords.filter((keyword) => lower.includes(keyword)).length;
  const [article] = (await readData<Article[]>(ctx, "articles.json")).sort((a, b) => hits(b) - hits(a));
  if (!article || hits(article) === 0) {
    ctx.setDetails({ handoff: { to: "human", note: "No help article covers this." } });
    return "I have no article on that.";
  }

  ctx.setDetails({ article: article.title });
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
