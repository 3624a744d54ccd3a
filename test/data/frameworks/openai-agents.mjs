import { Agent, OpenAIChatCompletionsModel, Runner, tool } from "@openai/agents";
import { modelClientOptions } from "conclave-agents/plugin";
import OpenAI from "openai";
import { z } from "zod";

export default async (prompt, ctx) => {
  const model = new OpenAIChatCompletionsModel(new OpenAI(modelClientOptions(ctx)), "llm");
  const orders = tool({
    name: "orders",
    description: "Looks up an order",
    parameters: z.object({ id: z.number() }),
    execute: (input) => ctx.request("orders", input),
  });
  const agent = new Agent({ name: "support", model, tools: [orders] });
  return (await new Runner({ tracingDisabled: true }).run(agent, prompt)).finalOutput;
};
