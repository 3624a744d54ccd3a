import { once } from "node:events";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { toStrictJsonSchema } from "openai/lib/transform";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { drain, echo, startApp } from "../agent/helpers.js";
import { gate } from "../support.js";
import { delta, event, type Handler, refuse, SSE, say, sendJson, startProvider, toolCalls } from "./server.js";
import { setUp } from "./set-up.js";

const backup = { use: () => ({ text: "from the backup" }) };

describe("requests", () => {
  test("carry the key, the settings and extra fields, and report usage and cost", async () => {
    const usage = { prompt_tokens: 1000, completion_tokens: 200, prompt_tokens_details: { cached_tokens: 400 } };
    const { app, requests } = await setUp(
      [say("hello", "stop", usage)],
      {
        apiKey: "sk-test",
        headers: { "x-team": "a" },
        body: { top_k: 3 },
        temperature: 1,
        maxTokens: 50,
        prices: { input: 2, cachedInput: 0.5, output: 10 },
      },
      { instructions: "Be brief.", temperature: 0 },
    );
    const result = await app.run("hi");
    expect(result).toMatchObject({ output: "hello", usage: { inputTokens: 1000, outputTokens: 200, cost: 0.0034 } });
    expect(requests[0]).toMatchObject({
      url: "/v1/chat/completions",
      headers: { authorization: "Bearer sk-test", "x-team": "a" },
    });
    expect(requests[0]!.body).toEqual({
      model: "m1",
      temperature: 0,
      max_tokens: 50,
      top_k: 3,
      messages: [
        { role: "system", content: "Be brief." },
        { role: "user", content: "hi" },
      ],
    });
  });

  test.each(["run", "stream"])("send reasoning and thought signatures back after a tool call (%s)", async (how) => {
    const extra_content = { google: { thought_signature: "sig" } };
    const tool_calls = toolCalls(["echo", { a: 1 }]).map((call) => ({ ...call, extra_content }));
    const first = say({ reasoning_content: "I should echo.", tool_calls }, "tool_calls");
    const { app, requests } = await setUp([first, say("done")], {}, { tools: ["echo"] }, { echo });
    const result = how === "run" ? await app.run("hi") : (await drain(app.stream("hi"))).result;
    expect(result).toMatchObject({ output: "done", usage: { inputTokens: 20, outputTokens: 10 } });
    expect(requests[1]!.body.messages.slice(1)).toMatchObject([
      { role: "assistant", reasoning_content: "I should echo.", tool_calls: [{ id: "id0", extra_content }] },
      { role: "tool", tool_call_id: "id0", content: '{"a":1}' },
    ]);
  });

  test("leave out reasoning once the server has refused it", async () => {
    const strict: Handler = (response, request) => {
      const { messages } = request.body;
      if (messages.some((message: any) => message.reasoning_content)) {
        return refuse(400, "property 'reasoning_content' is unsupported")(response, request);
      }
      const call = say({ reasoning: "hm", tool_calls: toolCalls(["echo", {}]) }, "tool_calls");
      return (messages.length === 1 ? call : say("done"))(response, request);
    };
    const { app, requests } = await setUp([strict], { retries: 0 }, { tools: ["echo"] }, { echo });
    expect(await app.run("hi")).toMatchObject({ output: "done" });
    expect(await app.run("hi")).toMatchObject({ output: "done" });
    expect(requests).toHaveLength(3 + 2);
  });

  test("use max_completion_tokens once max_tokens is refused, and give up if that is refused too", async () => {
    const refusal = refuse(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.");
    const { app, requests } = await setUp([refusal, say("ok"), refusal], { maxTokens: 9 });
    expect(await app.run("hi")).toMatchObject({ output: "ok" });
    expect(requests[1]!.body).toMatchObject({ max_completion_tokens: 9 });
    expect(requests[1]!.body).not.toHaveProperty("max_tokens");
    expect(await app.run("hi")).toMatchObject({ error: { code: "PLUGIN_FAILED" } });
    expect(requests).toHaveLength(3);
  });

  test("never hold malformed arguments, which servers refuse to read back", async () => {
    const first = say({ tool_calls: toolCalls(["echo", '{"a":']) }, "tool_calls");
    const { app, requests } = await setUp([first, say("sorry")], {}, { tools: ["echo"] }, { echo });
    await app.run("hi");
    const [, assistant, result] = requests[1]!.body.messages;
    expect(assistant.tool_calls[0].function.arguments).toBe("{}");
    expect(result.content).toContain("not valid JSON");
  });

  test.each([
    [false, "json_object"],
    [true, "json_schema"],
  ])("with structuredOutputs %s ask for %s", async (structuredOutputs, type) => {
    const { app, requests } = await setUp([say('{"n":1}')], { structuredOutputs }, { output: { type: "object" } });
    expect(await app.run("hi")).toMatchObject({ output: { n: 1 } });
    expect(requests[0]!.body.response_format.type).toBe(type);
  });

  test.each([
    ["a number", true, z.number()],
    ["nested objects", true, z.array(z.object({ at: z.iso.date(), kind: z.enum(["a", "b"]) }).nullable())],
    ["a shared definition", true, z.object({ a: z.string() }).meta({ id: "shared" })],
    ["an optional field", false, z.number().optional()],
    ["a default", false, z.number().default(1)],
    ["a record", false, z.record(z.string(), z.number())],
    ["an open object", false, z.looseObject({ a: z.string() })],
    ["a tuple", false, z.tuple([z.string()])],
    ["any value", false, z.unknown()],
  ])("for an output with %s have strict: %s", async (_, strict, n) => {
    const output = z.object({ n });
    const { app, requests } = await setUp([say("{}")], { structuredOutputs: true }, { output });
    await app.run("hi");
    const sent = requests[0]!.body.response_format.json_schema;
    // OpenAI's own client refuses or amends a schema that breaks the rules.
    const schema = strict ? toStrictJsonSchema(sent.schema) : output.toJSONSchema({ io: "input" });
    expect([sent.strict, sent.schema]).toEqual([strict, JSON.parse(JSON.stringify(schema))]);
  });

  test("under a cost budget need prices, which may be nothing", async () => {
    const run = async (config: object) => (await setUp([say("ok")], config, { budget: { cost: 1 } })).app.run("hi");
    const error = { code: "INVALID_CONFIG", message: expect.stringMatching(/"llm".*set its prices/) };
    expect(await run({})).toMatchObject({ error });
    expect(await run({ prices: {} })).toMatchObject({ output: "ok" });
  });

  test("count as one step each, from an agent or from anyone else", async () => {
    const twice = async (_: unknown, ctx: any) => {
      for (const content of ["a", "b"]) await ctx.request("llm", { messages: [{ role: "user", content }] });
    };
    const { app, requests } = await setUp([say("ok")], {}, {}, { twice: { use: twice } });
    expect(await app.run("hi", { budget: { steps: 1 } })).toMatchObject({ ok: true });
    const result = await app.run(null, { agent: "twice", budget: { steps: 1 } });
    expect(result).toMatchObject({ error: { code: "BUDGET_EXCEEDED" } });
    expect(requests).toHaveLength(2);
  });

  test("are refused with advice when they are plain text", async () => {
    const { app } = await setUp([]);
    await expect(app.request("llm", "hi")).rejects.toThrow("make an agent");
  });
});

describe("retries", () => {
  test("follow 429, 5xx and a dropped connection", async () => {
    const drop: Handler = (response) => response.destroy();
    const { app } = await setUp([refuse(429, "slow down"), refuse(503, "busy"), drop, say("ok")], { retries: 3 });
    expect(await app.run("hi")).toMatchObject({ output: "ok" });
  });

  test("wait as long as Retry-After says", async () => {
    const { app, requests } = await setUp([refuse(429, "slow down", { "retry-after": "0.3" }), say("ok")]);
    expect(await app.run("hi")).toMatchObject({ output: "ok" });
    expect(requests[1]!.at - requests[0]!.at).toBeGreaterThan(290);
  });

  test.each(["3600", new Date(Date.now() + 36e5).toUTCString()])(
    "end at once on a Retry-After of an hour",
    async (when) => {
      const { app, requests } = await setUp([refuse(429, "slow down", { "retry-after": when })]);
      const result: any = await app.run("hi");
      expect(result.error.code).toBe("RATE_LIMITED");
      expect(result.error.retryAfter).toBeGreaterThan(30e5);
      expect(requests).toHaveLength(1);
    },
  );

  test("end in the fallback model, which streams and takes no step of its own", async () => {
    const { app, requests } = await setUp([refuse(500, "oops")], { fallback: "backup" }, {}, { backup });
    const { text, result } = await drain(app.stream("hi", { budget: { steps: 1 } }));
    expect([text, result.ok]).toEqual(["from the backup", true]);
    expect(requests).toHaveLength(3);
  });

  test("give up on a server that says nothing", async () => {
    const { app } = await setUp([() => {}], { stallTimeout: 50, retries: 0, fallback: "backup" }, {}, { backup });
    expect(await app.run("hi")).toMatchObject({ output: "from the backup" });
  });

  test("skip an account that is out of credit", async () => {
    const empty = sendJson(429, { error: { message: "You exceeded your quota", code: "insufficient_quota" } });
    const { app, requests } = await setUp([empty], { fallback: "backup" }, {}, { backup });
    expect(await app.run("hi")).toMatchObject({ output: "from the backup" });
    expect(requests).toHaveLength(1);
  });
});

describe("failures", () => {
  test.each([
    ["a bad key", refuse(401, "Incorrect API key: sk-secret-1"), "INVALID_CONFIG", /apiKey.*\[redacted\]/],
    ["an unknown model (404)", refuse(404, "The model `m1` does not exist"), "INVALID_CONFIG", /model \("m1"\)/],
    ["an unknown model (400)", refuse(400, "Model Not Exist"), "INVALID_CONFIG", /model \("m1"\)/],
    ["a full context", refuse(400, "This model's maximum context length is 8192"), "TOO_LARGE", /memory\.tokens/],
    ["a full context (llama.cpp)", refuse(500, "exceeds the available context size"), "TOO_LARGE", /context window/],
    ["an error in another shape", sendJson(422, { detail: "bad tools" }), "PLUGIN_FAILED", /bad tools/],
    ["a redirect", sendJson(308, {}, { location: "/v2" }), "INVALID_CONFIG", /moved to \/v2/],
    ["a refusal", say({ refusal: "I cannot help." }), "INVALID_OUTPUT", /declined.*I cannot help/],
  ])("%s says what to change, with no retry or fallback", async (_, handler, code, message) => {
    const { app, requests } = await setUp([handler], { apiKey: "sk-secret-1", fallback: "backup" }, {}, { backup });
    expect(await app.run("hi")).toMatchObject({ error: { code, message: expect.stringMatching(message) } });
    expect(requests).toHaveLength(1);
  });

  test("a server that is down is named as such", async () => {
    const { app, server } = await setUp([]);
    await once(server.close(), "close");
    const error = { code: "UNAVAILABLE", message: expect.stringMatching(/cannot be reached.*ECONNREFUSED/) };
    expect(await app.run("hi")).toMatchObject({ error });
  });

  test("a reply cut off by the token limit fails, runs no tool, and is still counted", async () => {
    let runs = 0;
    const cutOff = say({ content: "Half", tool_calls: toolCalls(["count", {}]) }, "length");
    const { app } = await setUp([cutOff], {}, { tools: ["count"] }, { count: { use: () => runs++ } });
    const error = { code: "INVALID_OUTPUT", message: expect.stringContaining("raise maxTokens") };
    expect(await app.run("hi")).toMatchObject({ error, usage: { outputTokens: 5 } });
    expect((await drain(app.stream("hi"))).result).toMatchObject({ error, usage: { outputTokens: 5 } });
    expect(runs).toBe(0);
  });

  test.each<[string, (response: any) => void]>([
    ["ends early", (response) => response.end()],
    ["is dropped", (response) => response.socket.end()],
    ["reports an error", (response) => response.end(event({ error: { message: "overloaded" } }))],
    ["turns to garbage", (response) => response.end(`data: {"cho\n\n${delta({}, "stop")}`)],
    ["runs out of resources", (response) => response.end(delta({}, "insufficient_system_resource"))],
  ])("a stream that %s fails, and its text is not repeated", async (_, breakOff) => {
    let open: unknown;
    const half: Handler = (response) => {
      open = response;
      response.writeHead(200, SSE).write(delta({ content: "Half" }));
    };
    const { app, requests } = await setUp([half], { fallback: "backup" }, {}, { backup });
    const stream = app.stream("hi");
    const chunks = [];
    for await (const chunk of stream) if (chunks.push(chunk) === 1) breakOff(open);
    expect(chunks).toEqual([{ type: "text", text: "Half" }]);
    expect(await stream.result).toMatchObject({ error: { code: "UNAVAILABLE", retryable: false } });
    expect(requests).toHaveLength(1);
  });

  test("a stream that breaks before any text is tried again", async () => {
    const { app } = await setUp([(response) => response.writeHead(200, SSE).end(delta({ content: "" })), say("ok")]);
    expect(await drain(app.stream("hi"))).toMatchObject({ text: "ok", result: { ok: true } });
  });

  test.each(["run", "stream"])("cancelling a %s closes the connection", async (how) => {
    const controller = new AbortController();
    let closed: Promise<unknown> | undefined;
    const { app } = await setUp([
      (response) => {
        closed = once(response, "close");
        response.writeHead(200, SSE).write(delta({ content: "Half" }), () => controller.abort());
      },
    ]);
    const options = { signal: controller.signal };
    const result = how === "run" ? await app.run("hi", options) : (await drain(app.stream("hi", options))).result;
    expect(result).toMatchObject({ error: { code: "CANCELLED" } });
    await closed;
  });
});

test("a reader that stops reading holds the server back", async () => {
  const total = 4000;
  let sent = 0;
  const blocked = gate();
  const { app } = await setUp([
    async (response) => {
      response.writeHead(200, SSE);
      for (; sent < total && !response.destroyed; sent++) {
        if (response.write(delta({ content: "x".repeat(16_000) }))) continue;
        // Being held back is the absence of an event, so this needs a timer.
        const timer = setTimeout(blocked.open, 500);
        await once(response, "drain");
        clearTimeout(timer);
      }
      blocked.open();
    },
  ]);
  for await (const _ of app.stream("hi")) {
    await blocked;
    break;
  }
  expect(sent).toBeLessThan(total / 2);
});

test("goes through the configured proxy", async () => {
  const tunnels: string[] = [];
  const proxy = await startProvider();
  proxy.server.on("connect", (request, client) => {
    tunnels.push(request.url!);
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(client, connect(Number(request.url!.split(":")[1]), "127.0.0.1"), client, () => {});
  });
  const { app, baseUrl } = await setUp([say("ok")], { proxy: new URL(proxy.baseUrl).origin });
  expect(await app.run("hi")).toMatchObject({ output: "ok" });
  expect(tunnels).toEqual([new URL(baseUrl).host]);
});

test("embeds in batches, in order, and counts the tokens", async () => {
  const embed: Handler = (response, request) => {
    const data = request.body.input.map((text: string) => ({ embedding: [Number(text)] }));
    sendJson(200, { data, usage: { prompt_tokens: data.length } })(response, request);
  };
  const { app, requests } = await setUp([refuse(503, "busy"), embed], { embeddingModel: "e1" });
  const texts = Array.from({ length: 2050 }, (_, i) => String(i));
  expect(await app.run({ embed: texts }, { agent: "llm" })).toMatchObject({
    output: { vectors: texts.map((text) => [Number(text)]) },
    usage: { inputTokens: 2050 },
  });
  expect(requests.at(-1)).toMatchObject({ url: "/v1/embeddings", body: { model: "e1", input: ["2048", "2049"] } });
});

test("reports every mistake in its settings at the start", async () => {
  const llm = {
    use: "openai-compatible",
    config: { baseUrl: "localhost:11434", apiKey: "a\nb", model: "m", retrys: 1 },
  };
  const error = await startApp({ llm }, { model: "llm" }).catch((thrown) => thrown);
  for (const part of ["http://", "line break", 'did you mean "retries"']) expect(error.message).toContain(part);
  const unnamed = { use: "openai-compatible", config: { baseUrl: "http://127.0.0.1" } };
  await expect(startApp({ llm: unnamed }, { model: "llm" })).rejects.toThrow("is required");
});
