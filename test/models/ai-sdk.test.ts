import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { expect, test } from "vitest";
import { double, drain, startApp } from "../agent/helpers.js";
import { refuse, say, startProvider, toolCalls } from "./server.js";

const callDouble = say({ tool_calls: toolCalls(["double", { n: 2 }]) }, "tool_calls");

test("a provider is loaded by its package name", async () => {
  const { baseUrl, requests } = await startProvider(callDouble, say("4"));
  const config = {
    package: "@ai-sdk/openai-compatible",
    model: "m1",
    baseUrl,
    apiKey: "sk-test",
    settings: { name: "acme" },
    providerOptions: { acme: { reasoningEffort: "low" } },
  };
  const app = await startApp({ llm: { use: "ai-sdk", config }, double }, { model: "llm", tools: ["double"] });
  expect(await app.run("hi")).toMatchObject({ output: "4", usage: { inputTokens: 20 } });
  expect(requests[1]).toMatchObject({
    headers: { authorization: "Bearer sk-test" },
    body: { reasoning_effort: "low" },
  });
});

test("a package that is missing stops the start, and one that is no provider says so", async () => {
  const using = (name: string) =>
    startApp({ llm: { use: "ai-sdk", config: { package: name, model: "m" } } }, { model: "llm" });
  await expect(using("@ai-sdk/absent")).rejects.toThrow('run "npm install @ai-sdk/absent"');
  const result: any = await (await using("semver")).run("hi");
  expect(result.error.message).toContain("set factory");
});

test("a provider's model object is a plugin, with the usual settings", async () => {
  const { baseUrl } = await startProvider(refuse(503, "busy"), say("ok"));
  const use = createOpenAICompatible({ name: "acme", baseURL: baseUrl })("m1");
  const app = await startApp({ llm: { use, config: { retryDelay: 1, prices: { output: 1e6 } } } }, { model: "llm" });
  expect(await app.run("hi")).toMatchObject({ output: "ok", usage: { cost: 5 } });
});

/** A model of the given interface version that streams these lists of parts in turn. */
function streamingModel(specificationVersion: string, ...replies: object[][]) {
  const prompts: any[] = [];
  const doStream = async ({ prompt }: any) => ({
    stream: (ReadableStream as any).from(replies[prompts.push(prompt) - 1]),
  });
  return { prompts, use: { specificationVersion, modelId: "m", doGenerate() {}, doStream } };
}

test("signed reasoning goes back block by block, and parallel results in one message", async () => {
  const signed = (signature: string) => ({ acme: { signature } });
  const finish = (unified: string) => ({ type: "finish", finishReason: { unified }, usage: {} });
  const { use, prompts } = streamingModel(
    "v4",
    [
      { type: "reasoning-delta", id: "0", delta: "First" },
      { type: "reasoning-delta", id: "0", delta: "", providerMetadata: signed("a") },
      { type: "reasoning-start", id: "1", providerMetadata: signed("b") },
      { type: "tool-call", toolCallId: "x", toolName: "double", input: '{"n":1}' },
      { type: "tool-call", toolCallId: "y", toolName: "double", input: '{"n":2}' },
      finish("tool-calls"),
    ],
    [{ type: "text-delta", id: "0", delta: "ok" }, finish("stop")],
  );
  const app = await startApp({ llm: { use }, double }, { model: "llm", tools: ["double"] });
  expect(await drain(app.stream("hi"))).toMatchObject({ text: "ok", result: { ok: true } });
  expect(prompts[1].slice(1)).toMatchObject([
    {
      content: [
        { type: "reasoning", text: "First", providerOptions: signed("a") },
        { type: "reasoning", text: "", providerOptions: signed("b") },
        { toolCallId: "x", input: { n: 1 } },
        { toolCallId: "y", input: { n: 2 } },
      ],
    },
    { role: "tool", content: [{ output: { value: "2" } }, { output: { value: "4" } }] },
  ]);
});

test("version 2 of the interface works, and version 1 is refused", async () => {
  const text = { type: "text-delta", id: "0", delta: "ok" };
  const finish = (finishReason: string) => ({
    type: "finish",
    finishReason,
    usage: { inputTokens: 3, outputTokens: 4 },
  });
  const { use } = streamingModel("v2", [text, finish("stop")], [text, finish("unknown")]);
  const app = await startApp({ llm: { use } }, { model: "llm" });
  expect((await drain(app.stream("hi"))).result).toMatchObject({
    output: "ok",
    usage: { inputTokens: 3, outputTokens: 4 },
  });
  expect((await drain(app.stream("hi"))).result).toMatchObject({ error: { code: "UNAVAILABLE" } });

  const old = await startApp({ llm: { use: streamingModel("v1").use } }, { model: "llm" });
  expect(await old.run("hi")).toMatchObject({ error: { message: expect.stringContaining("version v1") } });
});
