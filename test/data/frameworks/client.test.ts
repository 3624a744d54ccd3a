import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { served } from "../../server/support.js";

const require = createRequire(`${process.env.FRAMEWORK_PACKAGES}/`);

test("OpenAI Agents holds a conversation with a served agent, by history, by id and streamed", async () => {
  const { Agent, OpenAIProvider, Runner } = require("@openai/agents");
  const main = async (input, ctx) => {
    const text = [...(ctx.history ?? []).map(({ content }) => content), input].join("+");
    await ctx.write(text);
    return text;
  };
  const { url } = await served({ record: true, agents: { main } });
  const modelProvider = new OpenAIProvider({ baseURL: `${url}/v1`, apiKey: "none" });
  const runner = new Runner({ modelProvider, tracingDisabled: true });
  const agent = new Agent({ name: "client", model: "main", instructions: "Be brief." });

  const first = await runner.run(agent, "a");
  const byHistory = await runner.run(agent, [...first.history, { role: "user", content: "b" }]);
  const streamed = await runner.run(agent, "c", { previousResponseId: first.lastResponseId, stream: true });
  const pieces = await streamed.toTextStream({ compatibleWithNodeStreams: true }).toArray();
  await streamed.completed;
  expect([first.finalOutput, byHistory.finalOutput, streamed.finalOutput]).toEqual(["a", "a+a+b", "a+a+c"]);
  expect(pieces.join("")).toBe("a+a+c");
});
