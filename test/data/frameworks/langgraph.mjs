import { tool } from "@langchain/core/tools";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { modelClientOptions } from "conclave-agents/plugin";
import { z } from "zod";

export default async (prompt, ctx) => {
  const llm = new ChatOpenAI({ model: "llm", apiKey: "none", configuration: modelClientOptions(ctx) });
  const orders = tool((input) => ctx.request("orders", input), {
    name: "orders",
    schema: z.object({ id: z.number() }),
  });
  const { messages } = await createReactAgent({ llm, tools: [orders] }).invoke({ messages: [prompt] });
  return messages.at(-1).content;
};
