import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { TagSplitter } from "#plugins/models/tags.js";
import { calling, drain, echo, startScripted } from "../agent/helpers.js";
import { delta, event, type Handler, refuse, SSE, say, sendJson, startProvider, toolCalls } from "./server.js";
import { setUp } from "./set-up.js";

const withEcho = (handlers: Handler[], config = {}) => setUp(handlers, config, { tools: ["echo"] }, { echo });
const callEcho = say({ tool_calls: toolCalls(["echo", { a: 1 }]) }, "tool_calls");

/** Streams the text one character at a time. */
const spell =
  (text: string): Handler =>
  (response, request) => {
    if (!request.body.stream) return say(text)(response, request);
    response.writeHead(200, SSE).end([...text].map((content) => delta({ content })).join("") + delta({}, "stop"));
  };

/** Refuses each request for which `check` gives a reason. */
const strict =
  (check: (body: any) => string | false | undefined, otherwise = say("ok")): Handler =>
  (response, request) => {
    const reason = check(request.body);
    return (reason ? refuse(400, reason) : otherwise)(response, request);
  };

describe.each([false, true])("with streaming %s", (isStreamed) => {
  const run = async (app: any) => {
    if (!isStreamed) return app.run("hi");
    const { text, result } = await drain(app.stream("hi"));
    if (result.ok) expect(text).toBe(result.output);
    return result;
  };

  test.each([
    ["m1", "<think>This customer may be lying.</think>Hello"],
    ["m1", "\n<thinking>\nlying\n</thinking>\n\nHello"],
    ["m1", "[THINK]lying[/THINK]Hello"],
    ["m1", "<|channel|>analysis<|message|>lying<|end|><|start|>assistant<|channel|>final<|message|>Hello"],
    ["deepseek-r1:8b", "They may be lying.\n</think>\n\nHello"],
    ["m1", "Okay, so they may be lying.\n</think>\n\nHello"],
    ["deepseek-r1:8b", "Hello"],
  ])("reasoning in the text is no part of the answer: %s %j", async (model, text) => {
    expect(await run((await setUp([spell(text)], { model })).app)).toMatchObject({ output: "Hello" });
  });

  test.each([
    "The <think> tag ends with </think>.",
    "Close it with `</think>`.",
    "```\n<think>x</think>\n<tool_call>y</tool_call>\n```",
    '{"tag":"</think>"}',
    "  a < b [1] <thi",
  ])("text that only mentions a tag is unchanged: %j", async (text) => {
    expect(await run((await withEcho([spell(text)])).app)).toMatchObject({ output: text });
  });

  test.each<[string, Handler]>([
    ["an object", say({ tool_calls: [{ index: 0, id: "a", function: { name: "echo", arguments: { a: ['}"'] } } }] })],
    ["JSON encoded twice", say({ tool_calls: toolCalls(["echo", JSON.stringify(JSON.stringify({ a: ['}"'] }))]) })],
    ["a tag with JSON", spell('<tool_call>\n{"name": "echo", "arguments": {"a": ["}\\""]}}\n</tool_call>')],
    ["a tag that is never closed", spell('<tool_call>{"name": "echo", "parameters": {"a": ["}\\""]}}')],
    [
      "a tag with XML",
      spell('<tool_call>\n<function=echo>\n<parameter=a>\n["}\\""]\n</parameter>\n</function>\n</tool_call>'),
    ],
  ])("a call that comes as %s reaches the tool", async (_, call) => {
    const { app, requests } = await withEcho([call, say("done")]);
    expect(await run(app)).toMatchObject({ output: "done" });
    expect(JSON.parse(requests[1]!.body.messages.at(-1).content)).toEqual({ a: ['}"'] });
  });

  test.each<[string, Handler]>([
    ["nothing", say("")],
    ["white space", spell("\n\n")],
    ["only reasoning", say({ reasoning_content: "Hm." })],
    ["a call inside its reasoning", spell('<think><tool_call>{"name":"echo"}</tool_call></think>')],
    ["a malformed written call", spell('<tool_call>{"name": "echo", "argu</tool_call>')],
    ["Gemini's malformed call", say("", "function_call_filter: MALFORMED_FUNCTION_CALL")],
  ])("a reply of %s is asked for once more, and then fails", async (_, nothing) => {
    const { app, requests } = await withEcho([callEcho, nothing, say("done"), nothing]);
    expect(await run(app)).toMatchObject({ output: "done" });
    expect(await run(app)).toMatchObject({ error: { code: "INVALID_OUTPUT" } });
    expect(requests).toHaveLength(5);
  });
});

test("a user sees no reasoning in the first stream of an unknown model, and later streams are not held", async () => {
  const thinker = await setUp([spell("She may be lying.</think>Hello")]);
  expect(await drain(thinker.app.stream("hi", { user: "ada" }))).toMatchObject({ text: "Hello" });

  const { app } = await setUp([spell("Hello")]);
  const pieces = async () => {
    const texts: unknown[] = [];
    await app.run("hi", { user: "ada", onChunk: ({ text }) => void texts.push(text) });
    return texts;
  };
  expect([await pieces(), await pieces()]).toEqual([["Hello"], [..."Hello"]]);
});

test("once a model has left out the opening tag, its stream is held until the closing one", async () => {
  const { app } = await setUp([spell("lying</think>Hello")]);
  expect(await app.run("hi")).toMatchObject({ output: "Hello" });
  expect(await drain(app.stream("hi"))).toMatchObject({ text: "Hello" });
});

test.each([
  ["open", "lying</think>Hello", "Hello"],
  ["keep", "<reasoning>why</reasoning>Hello", "<reasoning>why</reasoning>Hello"],
])("reasoningTags: %s", async (reasoningTags, text, output) => {
  const { app } = await setUp([spell(text)], { reasoningTags });
  expect(await drain(app.stream("hi"))).toMatchObject({ text: output, result: { output } });
});

test("tags are found wherever the chunks end", () => {
  const split = (chunks: string[]) => {
    const splitter = new TagSplitter(["reasoning", "call"]);
    const pieces = [...chunks.flatMap((chunk) => splitter.push(chunk)), ...splitter.end()];
    return pieces.flatMap(({ type, text }) => [...text].map((letter) => type + letter));
  };
  const token = fc.constantFrom("<think>", "</think>", "<tool_call>", "</tool_call>", "<", "[", "`", "\n", " ", "a");
  const isSame = (tokens: string[]) => {
    expect(split([...tokens.join("")])).toEqual(split([tokens.join("")]));
  };
  fc.assert(fc.property(fc.array(token, { maxLength: 14 }), isSame), { seed: 1, numRuns: 1000 });
});

describe("a server's demands are learnt from one refusal", () => {
  const history = [
    { role: "system", content: "Be brief." },
    { role: "assistant", content: "Note from triage" },
    { role: "user", content: "one" },
    { role: "user", content: "two" },
    { role: "assistant", content: "", toolCalls: [{ id: "toolu_01A", name: "echo", arguments: "{}" }] },
    { role: "tool", id: "toolu_01A", name: "echo", content: "x" },
    { role: "user", content: "three" },
  ];
  const request = { messages: history, temperature: 0, tools: [{ name: "echo", input: { type: "object" } }] };
  const speakers = (body: any) => body.messages.filter((m: any) => /user|assistant/.test(m.role) && !m.tool_calls);

  test.each<[string, (body: any) => boolean]>([
    [
      "Conversation roles must alternate user/assistant/user/assistant/...",
      (body) => speakers(body).every(({ role }: any, i: number) => (role === "user") === (i % 2 === 0)),
    ],
    [
      "System role not supported",
      (body) => body.messages[0].content === "Be brief." && body.messages[0].role === "user",
    ],
    [
      "Tool call id was toolu_01A but must be a-z, A-Z, 0-9, with a length of 9.",
      ({ messages }) =>
        /^[a-z\d]{9}$/i.test(messages[5].tool_call_id) && messages[4].tool_calls[0].id === messages[5].tool_call_id,
    ],
    [
      "The `reasoning_content` in the thinking mode must be passed back to the API.",
      (body) => body.messages.every((m: any) => m.role !== "assistant" || m.reasoning_content === ""),
    ],
    ["Unsupported value: 'temperature' does not support 0 with this model.", (body) => !("temperature" in body)],
    [
      "Function tools with reasoning_effort are not supported for m1 in /v1/chat/completions.",
      (body) => body.reasoning_effort === "none",
    ],
  ])("%s", async (reason, accepts) => {
    const { app, requests } = await setUp([strict((body) => !accepts(body) && reason)], { retries: 0 });
    for (const _ of [1, 2]) expect(await app.request("llm", request)).toEqual({ text: "ok" });
    expect(requests).toHaveLength(3);
    for (const word of ["triage", "one", "two", "three"]) expect(JSON.stringify(requests[2]!.body)).toContain(word);
  });

  test("but not without end, if they contradict each other", async () => {
    const both = strict(({ messages }) =>
      "reasoning_content" in messages[1] ? "reasoning_content is unsupported" : "reasoning_content must be passed back",
    );
    await expect((await setUp([both])).app.request("llm", request)).rejects.toThrow("refused the request");
  });
});

test("reasoning goes back under the name that vLLM gave it", async () => {
  const { app, requests } = await withEcho([say({ reasoning: "hm", tool_calls: toolCalls(["echo", {}]) }), say("ok")]);
  await app.run("hi");
  expect(requests[1]!.body.messages[1]).toMatchObject({ reasoning: "hm" });
});

test("a prompt that Ollama has cut is a full context window", async () => {
  const choices = [{ message: { content: "ok" }, finish_reason: "stop" }];
  const usage = { prompt_tokens: 100, completion_tokens: 1 };
  const { app } = await setUp([sendJson(200, { system_fingerprint: "fp_ollama", choices, usage })]);
  expect(await app.run("word ".repeat(90))).toMatchObject({ output: "ok" });
  const error = { code: "TOO_LARGE", message: expect.stringContaining("OLLAMA_CONTEXT_LENGTH") };
  expect(await app.run("word ".repeat(200))).toMatchObject({ error });
  expect(await drain(app.stream("word ".repeat(200)))).toMatchObject({ text: "", result: { error } });
});

test("Azure's filter of prompts has the code of a filtered reply", async () => {
  const error = { message: "The response was filtered due to the prompt", code: "content_filter", param: "prompt" };
  const { app } = await setUp([sendJson(400, { error })]);
  expect(await app.run("hi")).toMatchObject({ error: { code: "INVALID_OUTPUT" } });
});

test("a cancelled stream reports the tokens that it is known to have used, once", async () => {
  const open: Handler = (response) => {
    const usage = event({ choices: [], usage: { prompt_tokens: 40, completion_tokens: 0 } });
    response.writeHead(200, SSE).write(usage + delta({ content: "a" }) + delta({ content: "b" }));
  };
  const { app } = await setUp([open], { prices: { input: 1e6, output: 2e6 } });
  const controller = new AbortController();
  const stream = app.stream("hi", { signal: controller.signal });
  for await (const { text } of stream) if (text === "b") controller.abort();
  const usage = { inputTokens: 40, outputTokens: 2, cost: 44 };
  expect(await stream.result).toMatchObject({ error: { code: "CANCELLED" }, usage });
});

test.each([
  ["openai-compatible", {}],
  ["ai-sdk", { package: "@ai-sdk/openai-compatible", settings: { name: "acme" } }],
])("%s follows the proxy variables, except to this machine", async (use, config) => {
  const [proxy, provider] = [await startProvider(), await startProvider(say("ok"))];
  const tunnels: string[] = [];
  proxy.server.on("connect", (request, client) => {
    tunnels.push(request.url!);
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    provider.server.emit("connection", client);
  });
  vi.stubEnv("http_proxy", new URL(proxy.baseUrl).host).stubEnv("no_proxy", "other.invalid");
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const baseUrl of ["http://llm.invalid:81/v1", provider.baseUrl]) {
    const { app } = await setUp([], {}, {}, { llm: { use, config: { ...config, model: "m", baseUrl } } });
    expect(await app.run("hi")).toMatchObject({ output: "ok" });
  }
  expect(tunnels).toEqual(["llm.invalid:81"]);
});

test("an agent asks any model plugin once more after an empty reply to a result, and then fails", async () => {
  const { app } = await startScripted(
    [calling(["echo"]), "", "ok", calling(["echo"]), "", " "],
    { tools: ["echo"] },
    { echo },
  );
  expect(await app.run("hi")).toMatchObject({ output: "ok" });
  expect(await app.run("hi")).toMatchObject({ error: { code: "INVALID_OUTPUT" } });
});
