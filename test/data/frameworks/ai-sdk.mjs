import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { stepCountIs, streamText, tool } from "ai";
import { modelClientOptions } from "conclave-agents/plugin";
import { z } from "zod";

export default async (prompt, ctx) => {
  const model = createOpenAICompatible({ name: "conclave", ...modelClientOptions(ctx) })("llm");
  const orders = tool({ inputSchema: z.object({ id: z.number() }), execute: (input) => ctx.request("orders", input) });
  const result = streamText({ model, prompt, tools: { orders }, stopWhen: stepCountIs(5) });
  for await (const text of result.textStream) await ctx.write(text);
  return result.text;
};
