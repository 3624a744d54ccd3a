// What every transport must do, through the library: each test runs in memory and over NATS.
import { ConclaveError, definePlugin } from "conclave-agents";
import { afterAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { gate, start, until } from "../support.js";
import { startNats } from "./server.js";

const server = await startNats();
afterAll(() => server.stop());

type Plugins = Record<string, any>;

describe.each(["memory", "nats"])("the %s transport", (transport) => {
  /** `far` is hosted by a worker, and `near` by the process that is returned. */
  async function deploy(far: Plugins, near: Plugins = {}, settings: object = {}) {
    const inGroup = (plugins: Plugins, group: string) =>
      Object.entries(plugins).map(([name, use]) => [name, { ...(use.use || use.mode ? use : { use }), group }]);
    const plugins = Object.fromEntries([...inGroup(far, "far"), ...inGroup(near, "near")]);
    if (transport === "memory") {
      const app = await start({ plugins, ...settings });
      return Object.assign(app, { worker: app });
    }
    const config = { nats: server.fresh(), record: false, plugins, ...settings };
    const worker = await start(config, { groups: ["far"] });
    const app = await start(config, { groups: ["near"] });
    await until(() => Promise.all([...Object.keys(far).map((name) => app.describe(name))]));
    await until(() => Promise.all([...Object.keys(near).map((name) => worker.describe(name))]));
    return Object.assign(app, { worker });
  }

  it("carries any JSON there and back, with details and usage", async () => {
    const app = await deploy({
      "écho.1>": (input: any, ctx: any) => {
        ctx.setDetails({ seen: true });
        ctx.addUsage({ inputTokens: 3, outputTokens: 4, cost: 0.5 });
        return input;
      },
    });
    for (const input of [null, "", 0, false, "\ud800 你好\r\n", [[]], JSON.parse('{"__proto__":{"a":1}}')]) {
      const result = await app.run(input, { agent: "écho.1>" });
      expect(result).toMatchObject({ details: { seen: true }, usage: { inputTokens: 3, outputTokens: 4, cost: 0.5 } });
      expect(JSON.stringify(result.ok && result.output)).toBe(JSON.stringify(input));
    }
  });

  it("keeps an error's code, its hints and the details set before it", async () => {
    const app = await deploy({
      limited: (_: any, ctx: any) => {
        ctx.setDetails({ tried: 1 });
        throw new ConclaveError("RATE_LIMITED", "slow down", { retryAfter: 250, retryable: true });
      },
      typed: definePlugin({ input: z.number(), execute: () => 1n }),
    });
    expect(await app.run(1, { agent: "limited" })).toMatchObject({
      error: { code: "RATE_LIMITED", message: "slow down", retryAfter: 250, retryable: true },
      details: { tried: 1 },
    });
    await expect(app.request("typed", "one")).rejects.toMatchObject({ code: "INVALID_INPUT" });
    await expect(app.request("typed", 1)).rejects.toMatchObject({ code: "INVALID_OUTPUT" });
  });

  it("takes null for a setting or an amount that is absent, and any hint in an error", async () => {
    const app = await deploy({
      main: (retryAfter: any, ctx: any) => {
        ctx.addUsage({ inputTokens: null, outputTokens: 2 });
        throw new ConclaveError("RATE_LIMITED", "slow down", { retryAfter: Number(retryAfter) });
      },
    });
    for (const retryAfter of [-5, "soon"]) {
      expect(await app.run(retryAfter, { history: null, traceparent: null } as any)).toMatchObject({
        error: { code: "RATE_LIMITED", message: "slow down" },
        usage: { inputTokens: 0, outputTokens: 2 },
      });
    }
  });

  it("gives the callee its run, caller, history, deadline and trace context", async () => {
    const history = [{ role: "user" as const, content: "earlier" }];
    const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    const look = ({ runId, conversation, user, caller, history, deadline }: any) => ({
      ...{ runId, conversation, user, caller, history },
      left: deadline - Date.now(),
    });
    const app = await deploy(
      { inner: (_: any, ctx: any) => look(ctx) },
      { outer: (_: any, ctx: any) => ctx.request("inner", null, { history }) },
    );
    const traced: unknown[] = [];
    app.worker.observe((call) => void (call.to === "inner" && traced.push(call.traceparent)));
    const options = { runId: "r", conversation: "c", user: "u", timeout: 50_000, traceparent };
    const seen: any = await app.request("outer", null, options);
    expect(seen).toMatchObject({ runId: "r", conversation: "c", user: "u", caller: "outer", history });
    expect(seen.left).toBeLessThan(50_100);
    expect(traced).toEqual([traceparent]);
  });

  it("lets the callee call back, and shares the run's state both ways", async () => {
    const app = await deploy(
      {
        middle: async (_: any, ctx: any) => {
          await ctx.state.set("saw", (await ctx.state.shared()).outer.word);
          return ctx.request("back");
        },
      },
      {
        outer: async (_: any, ctx: any) => {
          await ctx.state.set("word", "hello");
          return [await ctx.request("middle"), await ctx.state.shared()];
        },
        back: async (_: any, ctx: any) => {
          await ctx.state.set("n", 1);
          ctx.addUsage({ inputTokens: 5 });
          const { chain, runUsage } = await ctx.inspect();
          return [chain.map((hop: any) => hop.plugin), runUsage.inputTokens];
        },
      },
    );
    expect(await app.run(null, { agent: "outer" })).toMatchObject({
      output: [
        [["outer", "middle", "back"], 5],
        { outer: { word: "hello" }, middle: { saw: "hello" }, back: { n: 1 } },
      ],
      usage: { inputTokens: 5 },
    });
  });

  it("delivers a notify, which outlives its sender", async () => {
    const [got, go] = [gate<unknown>(), gate()];
    const app = await deploy(
      { sink: (input: any, ctx: any) => go.then(() => got.open([input, ctx.signal.aborted])) },
      { source: (_: any, ctx: any) => ctx.notify("sink", "note") },
    );
    await app.request("source");
    go.open();
    expect(await got).toEqual(["note", false]);
  });

  it("delivers events by priority, to subscriptions that come and go", async () => {
    const heard: string[] = [];
    let unsubscribe: any;
    const app = await deploy(
      {
        high: { use: definePlugin({ on: { ping: (n) => void heard.push(`high ${n}`) } }), priority: 1 },
        late: (on: any, ctx: any) => {
          if (on) unsubscribe = ctx.on("ping", (n: any) => void heard.push(`late ${n}`));
          else unsubscribe();
        },
      },
      { source: (n: any, ctx: any) => ctx.emitAndWait("ping", n) },
    );
    for (const [n, on] of [true, false].entries()) {
      await app.request("late", on);
      await app.request("source", n);
    }
    expect(heard).toEqual(["high 0", "late 0", "high 1"]);
  });

  it("reaches services and tools, and tells schemas", async () => {
    const app = await deploy(
      {
        maths: definePlugin({ setup: (ctx) => void ctx.provide("adder", { add: (a: number, b: number) => a + b }) }),
        kit: definePlugin({
          description: "Tools",
          input: z.string(),
          tools: () => [{ name: "saw" }],
          execute: (input, ctx) => `${ctx.tool} ${input}`,
        }),
      },
      { user: async (_: any, ctx: any) => [await ctx.service("adder").add(1, 2), await ctx.request("kit.saw", "oak")] },
    );
    expect(await app.request("user")).toEqual([3, "saw oak"]);
    expect(await app.describe("kit")).toMatchObject({
      description: "Tools",
      input: { type: "string" },
      tools: [{ name: "saw" }],
    });
  });

  it("streams in order, and a reader that stops reading stops the writer", async () => {
    let written = 0;
    const app = await deploy({
      writer: async (_: any, ctx: any) => {
        for (; written < 500; written++) await ctx.write(String(written));
        return "end";
      },
      other: () => "free",
    });
    const [read, reading] = [[] as number[], gate()];
    const onChunk = ({ text }: any) => reading.then(() => void read.push(Number(text)));
    const result = app.run(null, { agent: "writer", onChunk });
    for (let i = 0; i < 50; i++) expect(await app.request("other")).toBe("free");
    expect(written).toBeLessThan(50);
    reading.open();
    expect(await result).toMatchObject({ output: "end" });
    expect(read).toEqual([...Array(500).keys()]);
  });

  it("stops the callee on a cancellation, a deadline and its own timeout", async () => {
    const events: string[] = [];
    const hang = (_: any, ctx: any) => {
      events.push("start");
      return new Promise((resolve) => ctx.onAbort(({ code }: any) => resolve(events.push(code))));
    };
    const app = await deploy({ hang, brief: definePlugin({ defaults: { timeout: 50 }, execute: hang }) });
    const stop = new AbortController();
    const result = app.run(null, { agent: "hang", signal: stop.signal });
    await until(() => events.length);
    stop.abort();
    expect(await result).toMatchObject({ error: { code: "CANCELLED" } });
    await until(() => events.includes("CANCELLED"));
    expect(await app.run(null, { agent: "hang", timeout: 100 })).toMatchObject({ error: { code: "TIMEOUT" } });
    await until(() => events.includes("TIMEOUT"));
    expect(await app.run(null, { agent: "brief" })).toMatchObject({ error: { code: "TIMEOUT" } });
  });

  it("holds a budget to the step", async () => {
    let steps = 0;
    const spend = async (_: any, ctx: any) => {
      while (!ctx.signal.aborted && ++steps < 1000) await ctx.addUsage({ steps: 1, outputTokens: 2 });
    };
    const outer = (_: any, ctx: any) => {
      ctx.addUsage({ steps: 2 });
      return ctx.request("spend");
    };
    const app = await deploy({ spend }, { outer });
    expect(await app.run(null, { agent: "outer", budget: { steps: 5 } })).toMatchObject({
      error: { code: "BUDGET_EXCEEDED", message: expect.stringContaining('"outer" passed its budget') },
      usage: { outputTokens: 8 },
    });
    expect(steps).toBe(4);
  });

  it("tells a cost of nothing from no cost at all", async () => {
    const app = await deploy({
      spend: (cost: any, ctx: any) => ctx.addUsage({ outputTokens: 2, cost: cost ?? undefined }),
    });
    const run = (cost: number | null) => app.run(cost, { agent: "spend", budget: { cost: 1 } });
    expect(await run(0)).toMatchObject({ ok: true });
    expect(await run(null)).toMatchObject({ error: { code: "INVALID_CONFIG" } });
  });

  it("ends a loop of calls, and a serial plugin's call to itself", async () => {
    const call = (to: string) => (_: any, ctx: any) => ctx.request(to);
    const app = await deploy(
      { ping: call("pong"), solo: { use: call("mirror"), concurrency: "serial" } },
      { pong: call("ping"), mirror: call("solo") },
    );
    await expect(app.request("ping")).rejects.toThrow(/more than 32 calls deep.*ping -> pong -> ping/);
    await expect(app.request("solo")).rejects.toThrow(/"solo" is serial.*solo -> mirror -> solo/);
  });

  it("runs a serial plugin's calls one by one in order, and sheds what its queue cannot hold", async () => {
    const log: string[] = [];
    const use = async (n: any) => {
      log.push(`in ${n}`);
      await new Promise(setImmediate);
      log.push(`out ${n}`);
    };
    const app = await deploy({ solo: { use, concurrency: "serial", maxQueue: 2, warm: true } });
    const results = await Promise.all([0, 1, 2, 3].map((n) => app.run(n, { agent: "solo" })));
    expect(results.map((result) => result.ok || result.error.code)).toEqual([true, true, true, "OVERLOADED"]);
    expect(log).toEqual(["in 0", "out 0", "in 1", "out 1", "in 2", "out 2"]);
  });

  it("does not let a slow call hold up a fast one that was sent with it", async () => {
    const slow = gate();
    const app = await deploy({ either: (isSlow: any) => (isSlow ? slow.then(() => "slow") : "fast") });
    const [first, second] = [app.request("either", true), app.request("either", false)];
    expect(await second).toBe("fast");
    slow.open();
    expect(await first).toBe("slow");
  });

  it("runs middleware once", async () => {
    const wrap = async (input: any, ctx: any) => `(${await ctx.next(input)})`;
    const app = await deploy({ inner: { use: (input: any) => input, middleware: [wrap] } });
    expect(await app.request("inner", "x")).toBe("(x)");
  });

  it("carries payloads and chunks up to the limit, and refuses one byte more", async () => {
    const most = 32 * 2 ** 20 - 2;
    const app = await deploy({
      grow: async ({ text, by }: any, ctx: any) => {
        await ctx.write("é".repeat(1_500_000));
        return text + "y".repeat(by);
      },
    });
    const text = `${"x".repeat(most - 104)}😀`;
    const chunks: any[] = [];
    const output = await app.request("grow", { text, by: 100 }, { onChunk: (chunk) => void chunks.push(chunk.text) });
    expect(output === text + "y".repeat(100)).toBe(true);
    expect(chunks.join() === "é".repeat(1_500_000)).toBe(true);
    await expect(app.request("grow", { text: "", by: most + 1 })).rejects.toMatchObject({ code: "TOO_LARGE" });
    await expect(app.request("grow", { text: "x".repeat(most) })).rejects.toMatchObject({ code: "TOO_LARGE" });
  });
});
