import { modelClientOptions } from "conclave-agents/plugin";
import { scriptedModel } from "conclave-agents/testing";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { start } from "../support.js";

/** Runs a plugin that uses OpenAI's own client. */
async function withClient(script: any[], use: (client: OpenAI) => unknown) {
  const model = scriptedModel(script);
  const agent = { use: (_: unknown, ctx: any) => use(new OpenAI(modelClientOptions(ctx))) };
  const app = await start({ plugins: { llm: { use: model }, agent } });
  return { result: await app.run(null, { agent: "agent" }), requests: model.requests };
}

const hi = { model: "llm", messages: [{ role: "user" as const, content: "hi" }] };

test("a client streams text and calls, and its tokens count", async () => {
  const reply = { text: "One moment.", toolCalls: [{ name: "f", input: { a: 1 } }], usage: { inputTokens: 3 } };
  const { result } = await withClient([reply], (client) => client.chat.completions.stream(hi).finalMessage());
  expect(result).toMatchObject({
    output: { content: "One moment.", tool_calls: [{ function: { name: "f", arguments: '{"a":1}' } }] },
    usage: { inputTokens: 3 },
  });
});

test("a client's images, schema and limits reach the model", async () => {
  const schema = { type: "object", required: ["a"] };
  const { requests } = await withClient(["{}"], (client) =>
    client.chat.completions.create({
      model: "llm",
      messages: [
        { role: "developer", content: "Be brief." },
        { role: "user", content: [{ type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } }] },
      ],
      response_format: { type: "json_schema", json_schema: { name: "a", schema } },
      max_completion_tokens: 9,
    }),
  );
  const messages = [{ role: "system" }, { parts: [{ type: "image", mediaType: "image/png", data: "AAAA" }] }];
  expect(requests).toMatchObject([{ messages, schema, maxTokens: 9 }]);
});

test.each([false, true])("a model's failure keeps its code, and is not retried (stream: %s)", async (stream) => {
  const down = Object.assign(new Error("down"), { code: "UNAVAILABLE" });
  const { result, requests } = await withClient([down], ({ chat: { completions } }) =>
    stream ? completions.stream(hi).finalMessage() : completions.create(hi),
  );
  expect(result).toMatchObject({ error: { code: "UNAVAILABLE" } });
  expect(requests).toHaveLength(1);
});

test("a client of another API is told which to use", async () => {
  const { result } = await withClient([], (client) => client.responses.create({ model: "llm", input: "hi" }));
  expect(result).toMatchObject({ error: { message: expect.stringContaining("Chat Completions") } });
});

test("a replay asks no model again", async () => {
  const model = scriptedModel(["Hello"]);
  const use = (_: unknown, ctx: any) => new OpenAI(modelClientOptions(ctx)).chat.completions.create(hi);
  const app = await start({ plugins: { llm: { use: model } }, agents: { main: { use } } });
  const { runId } = await app.run(null, { record: true });
  expect(await app.runs.trace(runId)).toMatchObject({ children: [{ plugin: "llm" }] });
  expect(await app.runs.replay(runId)).toMatchObject({
    ok: true,
    output: { choices: [{ message: { content: "Hello" } }] },
  });
  model.assertDone();
});
