import { createRequire } from "node:module";
import { describe, expect, test } from "vitest";
import { drain, echo, startApp } from "../../agent/helpers.js";
import { event, type Handler, SSE, sendJson, startProvider } from "../../models/server.js";

const installed = createRequire(`${process.env.PROVIDER_PACKAGES}/package.json`);
const backup = { use: () => ({ text: "from the backup" }) };
const stream =
  (...events: object[]): Handler =>
  (response) =>
    response.writeHead(200, SSE).end(events.map(event).join(""));

describe.each([3, 4])("version %i of", (major) => {
  async function setUp(name: string, model: string, handlers: Handler[], config = {}, agent = {}) {
    const { baseUrl, requests } = await startProvider(...handlers);
    const connection = { package: installed.resolve(name + major), model, baseUrl, apiKey: "sk-test", retries: 0 };
    const plugins = { llm: { use: "ai-sdk", config: { ...connection, ...config } }, echo, backup };
    return { app: await startApp(plugins, { model: "llm", ...agent }), requests };
  }

  describe("@ai-sdk/anthropic", () => {
    const claude = (handlers: Handler[], config = {}, agent = {}) =>
      setUp("anthropic", "claude-haiku-4-5", handlers, config, agent);
    const error = (message: string) =>
      sendJson(400, { type: "error", error: { type: "invalid_request_error", message } });
    const message = (content: object[], usage: object = { input_tokens: 9, output_tokens: 1 }) => ({
      type: "message",
      id: "m",
      content,
      stop_reason: "end_turn",
      usage,
    });
    const half = [
      { type: "message_start", message: { id: "m", usage: { input_tokens: 9, cache_read_input_tokens: 20 } } },
      { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
      { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "Half" } },
    ];

    /** Signs each thought with all that came before it, and refuses one whose signature does not match. */
    function signing(blocks: (thought: object, step: number) => object[]): Handler {
      let step = 0;
      return (response, request) => {
        const { system, tools, messages } = request.body;
        const sign = (length: number) => JSON.stringify([system, tools, messages.slice(0, length)]);
        const isStale = ({ content }: any, i: number) =>
          content.some((b: any) => b.signature && b.signature !== sign(i));
        if (messages.some(isStale)) {
          return error("Invalid `signature` in `thinking` block. The block is bound to a different conversation.")(
            response,
            request,
          );
        }
        const thought = { type: "thinking", thinking: "Hm.", signature: sign(messages.length) };
        return sendJson(200, message(blocks(thought, step++)))(response, request);
      };
    }
    const types = ({ content }: any) => content.map(({ type }: any) => type);

    test("goes on after memory is trimmed, for one refusal in all", async () => {
      const server = signing((thought) => [thought, { type: "text", text: "ok" }]);
      const { app, requests } = await claude([server], {}, { memory: { turns: 2 } });
      for (let turn = 0; turn < 7; turn++) {
        expect(await app.run(`turn ${turn}`, { conversation: "c" })).toMatchObject({ output: "ok" });
      }
      expect(requests).toHaveLength(7 + 1);
    });

    test("goes on after a tool group is opened, and gets back the later thoughts in their order", async () => {
      const call = (id: string, name: string, input: object) => ({ type: "tool_use", id, name, input });
      const server = signing(
        (thought, step) =>
          [
            [thought, call("a", "open_tools", { group: "more" })],
            [thought, call("b", "echo", {}), thought, call("c", "echo", {})],
            [{ type: "text", text: "ok" }],
          ][step]!,
      );
      const { app, requests } = await claude(
        [server],
        {},
        { toolGroups: { more: { description: "More", tools: ["echo"] } } },
      );
      expect(await app.run("hi")).toMatchObject({ output: "ok" });
      const [, first, , second] = requests.at(-1)!.body.messages;
      expect([types(first), types(second)]).toEqual([["tool_use"], ["thinking", "tool_use", "thinking", "tool_use"]]);
    });

    test("falls back when the credit is used up", async () => {
      const empty = error("Your credit balance is too low to access the Anthropic API.");
      expect(await (await claude([empty], { fallback: "backup" })).app.run("hi")).toMatchObject({
        output: "from the backup",
      });
    });

    test.each([
      [{}, 1 + 10 * 0.5 + 100 * 1.25],
      [{ cacheWrite: 2e6 }, 1 + 10 * 0.5 + 100 * 2],
    ])("prices a write to the cache with %j", async (price, cost) => {
      const usage = {
        input_tokens: 1,
        cache_read_input_tokens: 10,
        cache_creation_input_tokens: 100,
        output_tokens: 1,
      };
      const prices = { input: 1e6, cachedInput: 5e5, ...price };
      const { app } = await claude([sendJson(200, message([{ type: "text", text: "ok" }], usage))], { prices });
      expect(await app.run("hi")).toMatchObject({ usage: { inputTokens: 111, cost } });
    });

    test("fails on a stream that is cut off", async () => {
      const { result } = await drain((await claude([stream(...half)])).app.stream("hi"));
      expect(result).toMatchObject({ error: { code: "UNAVAILABLE" }, usage: { inputTokens: 29, outputTokens: 1 } });
    });

    test("reports the prompt's tokens of a cancelled stream", async () => {
      const { app } = await claude([(response) => response.writeHead(200, SSE).write(half.map(event).join(""))]);
      const controller = new AbortController();
      const run = app.stream("hi", { signal: controller.signal });
      for await (const _ of run) controller.abort();
      expect(await run.result).toMatchObject({
        error: { code: "CANCELLED" },
        usage: { inputTokens: 29, outputTokens: 1 },
      });
    });
  });

  describe("@ai-sdk/google", () => {
    const gemini = (...handlers: Handler[]) => setUp("google", "gemini-2.5-flash", handlers);
    const candidate = (parts: object[], finishReason?: string) => ({
      candidates: [{ content: { role: "model", parts }, finishReason }],
    });

    test.each(["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "STOP"])(
      "asks once more after an empty %s, and then fails",
      async (reason) => {
        const [nothing, ok] = [candidate([], reason), candidate([{ text: "ok" }], "STOP")];
        const { app, requests } = await gemini(stream(nothing), stream(ok), sendJson(200, nothing));
        expect(await drain(app.stream("hi"))).toMatchObject({ text: "ok", result: { ok: true } });
        expect(await app.run("hi")).toMatchObject({ error: { code: "INVALID_OUTPUT" } });
        expect(requests).toHaveLength(4);
      },
    );

    test("fails on a stream that is cut off", async () => {
      const { result } = await drain((await gemini(stream(candidate([{ text: "Half" }])))).app.stream("hi"));
      expect(result).toMatchObject({ error: { code: "UNAVAILABLE" } });
    });

    test("reads the wait from RetryInfo", async () => {
      const details = [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "50.5s" }];
      const { app } = await gemini(
        sendJson(429, { error: { code: 429, message: "quota", status: "RESOURCE_EXHAUSTED", details } }),
      );
      expect(await app.run("hi")).toMatchObject({ error: { code: "RATE_LIMITED", retryAfter: 50_500 } });
    });
  });

  describe("@ai-sdk/openai", () => {
    const item = { type: "message", role: "assistant", id: "msg_1" };

    test("stores nothing, and sends the history itself", async () => {
      const output = [
        { type: "reasoning", id: "rs_1", encrypted_content: "sealed", summary: [] },
        { ...item, content: [{ type: "output_text", text: "Hello", annotations: [] }] },
      ];
      const reply = { id: "r", created_at: 1, model: "gpt-5", output, usage: { input_tokens: 1, output_tokens: 1 } };
      const { app, requests } = await setUp("openai", "gpt-5", [sendJson(200, reply)]);
      for (const text of ["one", "two"])
        expect(await app.run(text, { conversation: "c" })).toMatchObject({ output: "Hello" });
      expect(requests[1]!.body).toMatchObject({
        store: false,
        input: [{ role: "user" }, { encrypted_content: "sealed" }, { role: "assistant" }, { role: "user" }],
      });
    });

    test("fails on a stream that is cut off", async () => {
      const half = stream(
        { type: "response.output_item.added", output_index: 0, item },
        { type: "response.output_text.delta", item_id: "msg_1", output_index: 0, delta: "Half" },
      );
      const { app } = await setUp("openai", "gpt-5", [half]);
      expect(await drain(app.stream("hi"))).toMatchObject({ text: "Half", result: { error: { code: "UNAVAILABLE" } } });
    });
  });
});
