import { copyFileSync } from "node:fs";
import { scriptedModel } from "conclave-agents/testing";
import { expect, test } from "vitest";
import { start } from "../../support.js";

test.each(["ai-sdk", "openai-agents", "langgraph"])("an agent written with %s runs in a sandbox", async (name) => {
  const use = `${process.env.FRAMEWORK_PACKAGES}/${name}.mjs`;
  copyFileSync(new URL(`${name}.mjs`, import.meta.url), use);
  const usage = { inputTokens: 10, outputTokens: 5 };
  const call = { toolCalls: [{ name: "orders", input: { id: 7 } }], reasoning: "Look it up.", usage };
  const model = scriptedModel([call, { text: "Order 7 has shipped.", usage }, call]);
  const app = await start({
    plugins: {
      llm: { use: model },
      orders: { use: ({ id }: { id: number }) => `${id} shipped` },
      support: { use, isolation: "process", permissions: { call: ["llm", "orders"] } },
    },
  });
  const result = await app.run("Where is order 7?", { agent: "support" });
  expect(result).not.toHaveProperty("error");
  expect(result).toMatchObject({ output: "Order 7 has shipped.", usage: { inputTokens: 20, outputTokens: 10 } });
  expect(model.requests[1]!.messages.slice(-2)).toMatchObject([
    { role: "assistant", reasoning: "Look it up." },
    { role: "tool", name: "orders", content: "7 shipped" },
  ]);

  const stopped = await app.run("Where is order 7?", { agent: "support", budget: { tokens: 12 } });
  expect(stopped).toMatchObject({ error: { code: "BUDGET_EXCEEDED" } });
  model.assertDone();
});
