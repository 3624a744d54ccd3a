import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { gunzipSync } from "node:zlib";
import { context, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import type { Context, ModelRequest } from "conclave-agents";
import { describe, expect, onTestFinished, test } from "vitest";
import { inputContent } from "#plugins/telemetry/content.js";
import { cli, project, start, until } from "../support.js";
import { echo, served } from "./support.js";
import { collector, outline, registerSdk } from "./tracing.js";

const TRACE = "0af7651916cd43dd8448eb211c80319c";
const PARENT = "00f067aa0ba902b7";

const llm = ({ messages }: ModelRequest, ctx: Context) => {
  ctx.addUsage({ inputTokens: 9, outputTokens: 2 });
  const toolCalls = [{ id: "1", name: "lookup", arguments: '{"input":"private order"}' }];
  return messages.at(-1)?.role === "tool" ? { text: "private answer" } : { text: "", toolCalls };
};
const desk = (lookup: object = { use: echo }) => ({
  plugins: { llm: { use: llm, config: { model: "small-1" } }, lookup },
  agents: { main: { model: "llm", tools: ["lookup"] } },
});

describe("with the program's own SDK", () => {
  test("a run over HTTP continues the client's trace, under the GenAI conventions and without content", async () => {
    const spans = registerSdk();
    const { call } = await served(
      desk({ use: (input: unknown) => Promise.reject(new Error(`no ${JSON.stringify(input)}`)) }),
    );
    await call("/v1/runs", { input: "private question" }, { traceparent: `00-${TRACE}-${PARENT}-01` });
    expect(outline(spans(), PARENT)).toEqual([
      ["invoke_agent main", ["chat small-1"], ["execute_tool lookup"], ["chat small-1"]],
    ]);
    expect(new Set(spans().map((span) => span.spanContext().traceId))).toEqual(new Set([TRACE]));
    expect(spans().map(({ attributes, status }) => ({ ...attributes, status: status.code }))).toMatchObject([
      { "gen_ai.operation.name": "chat", "gen_ai.request.model": "small-1", "gen_ai.usage.input_tokens": 9 },
      { "gen_ai.tool.name": "lookup", "error.type": "PLUGIN_FAILED", status: 2 },
      { status: 0 },
      { "gen_ai.agent.name": "main", "gen_ai.usage.output_tokens": 4 },
    ]);
    expect(JSON.stringify(spans().map(({ attributes, status }) => [attributes, status]))).not.toContain("private");
  });

  test("a recorded run continues the span that is active where it starts", async () => {
    const spans = registerSdk();
    const storage = new AsyncLocalStorage();
    const manager: any = {
      active: () => storage.getStore() ?? ROOT_CONTEXT,
      with: (active: unknown, work: any, _this: unknown, ...args: unknown[]) => storage.run(active, work, ...args),
      disable() {},
    };
    context.setGlobalContextManager(manager);
    onTestFinished(() => context.disable());
    const app = await start({ record: true, agents: { main: { use: echo } } });
    await trace.getTracer("shop").startActiveSpan("checkout", (span) => app.run(1).finally(() => span.end()));
    expect(outline(spans())).toEqual([["checkout", ["invoke_agent main"]]]);
  });

  test("content is there when asked for", async () => {
    const spans = registerSdk();
    const app = await start(desk(), { env: { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true" } });
    await app.run("private question");
    const [first, tool, , agent] = spans().map(({ attributes }) => attributes as Record<string, string>);
    const parts = [{ type: "text", content: "private question" }];
    expect(JSON.parse(first!["gen_ai.input.messages"]!).at(-1)).toEqual({ role: "user", parts });
    expect(JSON.parse(first!["gen_ai.output.messages"]!)).toMatchObject([{ parts: [{ type: "tool_call" }] }]);
    expect(tool!["gen_ai.tool.call.result"]).toContain("private order");
    expect(agent!["gen_ai.output.messages"]).toContain("private answer");
  });

  test("a pause is no error, and a resumed run does not count a model's tokens again", async () => {
    const spans = registerSdk();
    const app = await start(desk({ use: echo, approval: true }));
    await app.runs.approve((await app.run("x")).runId);
    const chats = spans().filter(({ name }) => name.startsWith("chat"));
    expect(chats.map(({ attributes }) => attributes["gen_ai.usage.input_tokens"])).toEqual([9, undefined, 9]);
    expect(spans().filter(({ status }) => status.code === 2)).toEqual([]);
  });
});

describe("by OTLP", () => {
  const simple = { agents: { main: { use: echo } } };

  test("a command sends its spans before it exits, as the standard variables say", async () => {
    const { posts, env } = await collector();
    const cwd = project({
      "conclave.yaml": "agents:\n  main: { use: ./a.mjs }\n",
      "a.mjs": "export default (x) => x;",
    });
    const more = { OTEL_EXPORTER_OTLP_HEADERS: "x-key=a%20b=", OTEL_EXPORTER_OTLP_COMPRESSION: "gzip" };
    const settings = { ...env, ...more, OTEL_SERVICE_NAME: "desk", OTEL_EXPORTER_OTLP_PROTOCOL: "" };
    expect((await cli(["run", "hi"], { cwd, env: settings })).code).toBe(0);
    const headers = { "x-key": "a b=", "content-type": "application/x-protobuf", "content-encoding": "gzip" };
    expect(posts).toMatchObject([{ url: "/v1/traces", headers }]);
    expect(String(gunzipSync(posts[0]!.body))).toMatch(/service\.name.*desk.*invoke_agent main/s);
  });

  test("a busy collector is tried again, and one that refuses is not", async () => {
    const { posts, env } = await collector(503, 400);
    const app = await start(simple, { env: { ...env, OTEL_BSP_SCHEDULE_DELAY: "0" } });
    await app.run(1);
    await until(() => app.logs.some(({ msg }) => /could not send spans.*400/.test(msg)));
    expect(posts).toHaveLength(2);
  });

  test("a collector that is gone, and a full queue, cost spans and no runs", async () => {
    const { server, env } = await collector();
    await once(server.close(), "close");
    const app = await start(simple, {
      env: { ...env, OTEL_BSP_MAX_QUEUE_SIZE: "2", OTEL_EXPORTER_OTLP_TIMEOUT: "500" },
    });
    for (const { ok } of await Promise.all([1, 2, 3, 4, 5, 6, 7].map((i) => app.run(i)))) expect(ok).toBe(true);
    await app.close();
    expect(app.logs.map(({ msg }) => msg).join()).toMatch(/could not send spans.*3 spans were dropped/);
  });

  test("a trace is kept or dropped whole, and a malformed parent starts a new one", async () => {
    const { spans, env } = await collector();
    const sampling = { OTEL_TRACES_SAMPLER: "parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG: "0.5" };
    const app = await start(
      { agents: { main: { mode: "pipeline", stages: ["a"] }, a: { use: echo } } },
      { env: { ...env, ...sampling } },
    );
    await app.run(1, { traceparent: `00-${TRACE}-${PARENT}-00` });
    for (let i = 0; i < 200; i++) await app.run(i, { traceparent: `00-${TRACE}-${"0".repeat(16)}-01` });
    await app.close();
    const traces = new Set(spans().map(({ traceId }) => traceId));
    expect([spans().length, traces.has(TRACE)]).toEqual([traces.size * 2, false]);
    expect(Math.abs(traces.size - 100)).toBeLessThan(60);
  });

  test.each([
    [{ OTEL_SDK_DISABLED: "true" }, /^$/],
    [{ OTEL_TRACES_EXPORTER: "none" }, /^$/],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: "" }, /^$/],
    [{ OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, /tracing is off: .*PROTOCOL must be one of http\/protobuf/],
  ])("nothing is traced with %j", async (change, logged) => {
    const { posts, env } = await collector();
    const app = await start(simple, { env: { ...env, ...change } });
    let traceparent: unknown = "not seen";
    app.observe((call) => ({ traceparent } = call));
    await app.run(1);
    await app.close();
    expect([posts, traceparent]).toEqual([[], undefined]);
    expect(app.logs.map(({ msg }) => msg).join()).toMatch(logged);
  });

  test.each([
    [{ OTEL_TRACES_SAMPLER: "jaeger_remote" }, /^OTEL_TRACES_SAMPLER is ignored: it must be one of always_on/],
    [{ OTEL_TRACES_SAMPLER: "traceidratio", OTEL_TRACES_SAMPLER_ARG: "half" }, /^OTEL_TRACES_SAMPLER_ARG is ignored/],
    [{ OTEL_EXPORTER_OTLP_TIMEOUT: "0" }, /^$/],
    [{ OTEL_EXPORTER_OTLP_TIMEOUT: "-1" }, /^OTEL_EXPORTER_OTLP_TIMEOUT is ignored/],
    [{ OTEL_RESOURCE_ATTRIBUTES: "share=100%" }, /^OTEL_RESOURCE_ATTRIBUTES is ignored/],
  ])("tracing stays on with %j", async (change, logged) => {
    const { spans, env } = await collector();
    const app = await start(simple, { env: { ...env, ...change } });
    await app.run(1);
    await app.close();
    expect(spans()).toMatchObject([{ name: "invoke_agent main" }]);
    expect(app.logs.map(({ msg }) => msg).join()).toMatch(logged);
  });

  test("spans that the collector rejects in part are reported, and not sent again", async () => {
    const { posts, env } = await collector({ partialSuccess: { rejectedSpans: 1, errorMessage: "too old" } });
    const app = await start(simple, { env });
    await app.run(1);
    await app.close();
    expect(posts).toHaveLength(1);
    expect(app.logs.map(({ msg }) => msg).join()).toMatch(/rejectedSpans":1.*too old/);
  });

  test("every waiting batch is sent at close", async () => {
    const { spans, env } = await collector();
    const app = await start(simple, { env: { ...env, OTEL_BSP_MAX_EXPORT_BATCH_SIZE: "1" } });
    await Promise.all(Array.from({ length: 50 }, (_, i) => app.run(i)));
    await app.close();
    expect(spans()).toHaveLength(50);
  });
});

describe("content that is too long", () => {
  const nested = (depth: number): any => (depth ? Array.from({ length: 4 }, () => nested(depth - 1)) : '"');

  test.each([
    ["quotes", '"\\\n'.repeat(20_000)],
    ["emoji", `a${"😀".repeat(20_000)}`],
    ["many rows", Array.from({ length: 20_000 }, (_, id) => ({ id }))],
    ["a long key", { ["k".repeat(20_000)]: 1 }],
    ["deep lists", nested(7)],
  ])("stays valid JSON within the limit: %s", (_, value) => {
    const text = inputContent("execute_tool", value)["gen_ai.tool.call.arguments"] as string;
    expect(text.length).toBeLessThanOrEqual(16_384);
    expect(JSON.stringify(JSON.parse(text))).toBe(text);
    expect(text).not.toMatch(/\\ud83d/);
  });

  test("keeps the messages that follow a long one", () => {
    const messages = ["x".repeat(50_000), "Where is it?"].map((content) => ({ role: "user", content }));
    expect(JSON.parse(inputContent("chat", { messages })["gen_ai.input.messages"] as string)).toMatchObject([
      { parts: [{ content: expect.stringMatching(/^x{8000,}…$/) }] },
      { parts: [{ content: "Where is it?" }] },
    ]);
  });
});
