// These tests check the wire, and not the model's wit: where its words matter, the server is told to constrain them.
import type { ChildProcess } from "node:child_process";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { drain, echo, startApp } from "../../agent/helpers.js";
import { startServers, WINDOW } from "./servers.js";

const children: ChildProcess[] = [];
let urls: Record<string, string>;
beforeAll(async () => {
  urls = await startServers(children);
});
afterAll(() => {
  for (const child of children) child.kill();
});

const QUESTION = "What is the capital of France?";
const llm = (server: string, config = {}) => ({
  use: "openai-compatible",
  config: { baseUrl: urls[server], model: "smol", temperature: 0, maxTokens: 60, body: { stop: ["."] }, ...config },
});
const chat = (server: string, config = {}, agent = {}) =>
  startApp({ llm: llm(server, config) }, { model: "llm", ...agent });

describe.each(["llama.cpp", "Ollama"])("%s", (server) => {
  test("answers the same, whole and streamed", async () => {
    const app = await chat(server);
    const whole: any = await app.run(QUESTION);
    expect(whole).toMatchObject({ output: expect.stringContaining("Paris"), usage: { inputTokens: 16 } });
    const { chunks, text, result } = await drain(app.stream(QUESTION));
    expect([text, result.output, result.usage]).toEqual([whole.output, whole.output, whole.usage]);
    expect(chunks.length).toBeGreaterThan(2);
  });

  test("is cancelled in the middle of a stream, and answers the next request", async () => {
    const app = await chat(server, { body: {}, maxTokens: 200 });
    const controller = new AbortController();
    const stream = app.stream("Tell me a long story.", { signal: controller.signal });
    let chunks = 0;
    for await (const _ of stream) if (++chunks === 3) controller.abort();
    const result = await stream.result;
    expect(result).toMatchObject({ error: { code: "CANCELLED" } });
    expect(result.usage.outputTokens).toBeGreaterThanOrEqual(3);
    expect(await (await chat(server)).run(QUESTION)).toMatchObject({ ok: true });
  });

  test("fails on a reply that the token limit cuts off", async () => {
    const app = await chat(server, { maxTokens: 2 });
    expect(await app.run(QUESTION)).toMatchObject({ error: { code: "INVALID_OUTPUT" }, usage: { outputTokens: 2 } });
  });

  test("gives structured output", async () => {
    const output = z.object({ city: z.enum(["Paris", "Rome"]) });
    const app = await chat(server, { structuredOutputs: true, body: {} }, { output });
    expect(await app.run(QUESTION)).toMatchObject({ output: { city: expect.stringMatching(/Paris|Rome/) } });
  });

  test("reports a full context window", async () => {
    const history = [
      { role: "user", content: "word ".repeat(WINDOW + 50) },
      { role: "assistant", content: "Yes." },
    ] as const;
    const messages = [...history, { role: "user", content: QUESTION }];
    expect(await (await chat(server)).run({ messages }, { agent: "llm" })).toMatchObject({
      error: { code: "TOO_LARGE" },
    });
  });
});

describe("llama.cpp", () => {
  const saying = (grammar: string) => llm("llama.cpp", { body: { grammar: `root ::= ${grammar}` } });

  test("makes a forced tool call, and takes its result", async () => {
    const input = { type: "object", properties: { city: { enum: ["Paris"] } }, required: ["city"] };
    const tools = [{ name: "weather", input }];
    const question = { role: "user", content: "Weather in Paris?" };
    // llama.cpp allows any text before a required call, and this model gets to the call only by copying an example.
    const example = [
      question,
      { role: "assistant", content: "", toolCalls: [{ id: "a", name: "weather", arguments: '{"city":"Paris"}' }] },
    ];
    const messages: object[] = [...example, ...example, question];
    const forced = llm("llama.cpp", { body: { tool_choice: "required", parallel_tool_calls: false } });
    const app = await startApp({ llm: llm("llama.cpp"), forced }, { model: "llm" });
    const { result } = await drain(app.stream({ messages, tools }, { agent: "forced" }));
    expect(result).toMatchObject({ output: { toolCalls: [{ name: "weather" }] } });
    const [call] = result.output.toolCalls;
    expect(JSON.parse(call.arguments)).toEqual({ city: "Paris" });
    messages.push({ role: "assistant", content: "", toolCalls: [call] });
    messages.push({ role: "tool", id: call.id, name: call.name, content: "sunny" });
    expect(await app.run({ messages }, { agent: "llm" })).toMatchObject({ ok: true });
  });

  test("gets alternating roles once its template has refused others", async () => {
    const messages = ["Hello.", QUESTION].map((content) => ({ role: "user", content }));
    expect(await (await chat("llama.cpp")).run({ messages }, { agent: "llm" })).toMatchObject({ ok: true });
  });

  test("chooses a route", async () => {
    const routes = { billing: { description: "Charges" }, tech: { description: "Faults" } };
    const plugins = { llm: saying('"billing: Charges" | "tech: Faults"'), billing: echo, tech: echo, human: echo };
    const app = await startApp(plugins, { mode: "router", model: "llm", routes, fallback: "human" });
    expect(await app.run("I was charged twice")).toMatchObject({ ok: true, details: { by: "model" } });
  });

  test("debates for two rounds", async () => {
    const plugins = { one: saying('"Answer: Paris"'), two: saying('"Answer: Rome"') };
    const members = { a: { model: "one" }, b: { model: "two" } };
    const debate = { mode: "debate", members: ["a", "b"], weights: { a: 2 }, rounds: 2 };
    const result = await (await startApp(plugins, debate, members)).run(QUESTION);
    expect(result).toMatchObject({ ok: true, output: "Paris", details: { rounds: 2 } });
  });
});
