import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { gunzipSync } from "node:zlib";
import { context, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import type { Context, ModelRequest } from "conclave-agents";
import { describe, expect, onTestFinished, test } from "vitest";
import { toJson, toProtobuf } from "#plugins/telemetry/otlp.js";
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
    const app = await start(simple, { env: { ...env, OTEL_BSP_MAX_QUEUE_SIZE: "2" } });
    for (let i = 0; i < 5; i++) expect((await app.run(i)).ok).toBe(true);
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

  // The expected values are what @opentelemetry/otlp-transformer 0.223 writes, less its `flags` and zero counts.
  test("both encodings are those of the official exporter", () => {
    const ids = { traceId: TRACE, spanId: "b7ad6b7169203331", parentSpanId: PARENT, name: "chat é" };
    const attributes = { text: "ü", count: 300, ratio: 0.5, flag: true };
    const span = {
      ...ids,
      kind: "CLIENT",
      start: 1.7e12 + 0.25,
      end: 1.7e12 + 1000,
      attributes,
      failure: "TIMEOUT",
    } as const;
    expect(toProtobuf({ "service.name": "desk" }, [span]).toString("hex")).toBe(
      [
        "0abf010a180a160a0c736572766963652e6e616d6512060a046465736b12a2010a110a0f636f6e636c6176652d6167656e7473128c01",
        `0a10${TRACE}1208b7ad6b71692033312208${PARENT}2a076368617420c3a930033990d02d36fe9c97174100cac471fe9c9717`,
        "4a0c0a047465787412040a02c3bc4a0c0a05636f756e74120318ac024a120a05726174696f120921000000000000e03f",
        "4a0a0a04666c6167120210017a0b120754494d454f55541802",
      ].join(""),
    );
    expect(JSON.parse(String(toJson({}, [span]))).resourceSpans[0].scopeSpans[0].spans).toEqual([
      {
        ...{ ...ids, kind: 3, status: { code: 2, message: "TIMEOUT" } },
        ...{ startTimeUnixNano: "1700000000000250000", endTimeUnixNano: "1700000001000000000" },
        attributes: [
          { key: "text", value: { stringValue: "ü" } },
          { key: "count", value: { intValue: 300 } },
          { key: "ratio", value: { doubleValue: 0.5 } },
          { key: "flag", value: { boolValue: true } },
        ],
      },
    ]);
  });
});
