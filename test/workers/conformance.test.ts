import { describe, expect, test } from "vitest";
import { until } from "../support.js";
import { actions, startPlugins, turnstile } from "./support.js";

describe.each(["inline", "thread", "process", "wasm"])("a plugin placed %s", (isolation) => {
  const placed = (use: string, more = {}) => ({ use, isolation, permissions: { call: ["*"] }, ...more });

  test("gives JSON results and coded errors", async () => {
    const code = actions(
      `echo: (_, value) => value, nothing() {}, date: () => ({ at: new Date(0), gone: undefined }), big: () => 1n,
       huge: () => "x".repeat(200000), throws() { throw new Error("boom"); }, text() { throw "plain"; },
       coded() { throw new ConclaveError("RATE_LIMITED", "slow down", { retryAfter: 5 }); }`,
      'import { ConclaveError } from "conclave-agents/plugin";',
    );
    const { run } = await startPlugins({ "p.js": code }, { p: placed("./p.js") }, { limits: { payload: "100KB" } });
    const value = JSON.parse('{"text":"héllo\\n世界 😀 \\u0000 \\ud800","list":[1.5,null,true],"__proto__":{"a":1}}');
    expect(JSON.stringify((await run("p", ["echo", value])).output)).toBe(JSON.stringify(value));
    expect((await run("p", "nothing")).output).toBe(null);
    expect((await run("p", "date")).output).toEqual({ at: "1970-01-01T00:00:00.000Z" });
    expect((await run("p", "big")).error.code).toBe("INVALID_OUTPUT");
    expect((await run("p", "huge")).error.code).toBe("TOO_LARGE");
    expect((await run("p", "throws")).error).toEqual({ code: "PLUGIN_FAILED", message: "boom" });
    expect((await run("p", "text")).error).toEqual({ code: "PLUGIN_FAILED", message: "plain" });
    expect((await run("p", "coded")).error).toEqual({ code: "RATE_LIMITED", message: "slow down", retryAfter: 5 });
  });

  test("can take its ctx apart, and forget to await it", async () => {
    const code = `export default async (input, { request, setDetails, write, state, describe, emitAndWait, next }) => {
      describe("absent"); emitAndWait("reply.ready"); write({}); next(); request("absent");
      state.set("k", input === "map" ? new Map() : input);
      setDetails({ kept: await state.get("k") });
      return request("echo", input); };`;
    const { run } = await startPlugins({ "p.js": code }, { p: placed("./p.js"), echo: { use: (x: unknown) => x } });
    expect(await run("p", 7, { onChunk() {} })).toMatchObject({ output: 7, details: { kept: 7 } });
    expect((await run("p", "map")).error.message).toContain("is a Map");
  });

  test("logs as pino does", async () => {
    const code = `export default (_, { log: { warn } }) => {
      warn(new Error("db down")); warn("order %s has %d items", "A-1", 2); warn({ n: 1 }, "%j", { a: 1 }); };`;
    const { run, logs } = await startPlugins({ "p.js": code }, { p: placed("./p.js") });
    await run("p");
    expect(logs.map(({ msg }) => msg)).toEqual(["db down", "order A-1 has 2 items", '{"a":1}']);
  });

  test("gets the same verdicts from zod's formats", async () => {
    const code = `import { z } from "zod";
      export default (texts) => [z.url(), z.ipv6(), z.base64()].map((format) => texts.filter((text) => format.safeParse(text).success));`;
    const { run } = await startPlugins({ "p.js": code }, { p: placed("./p.js") });
    const texts = ["https://example.com/a?b", "::1", "aGk=", "not one"];
    expect((await run("p", texts)).output).toEqual(texts.slice(0, 3).map((text) => [text]));
  });

  test("can have asynchronous checks in its schemas", async () => {
    const code = `import { z } from "zod"; const below = (most) => z.number().refine(async (n) => n < most, "too big");
      export default { input: below(10), output: below(5), execute: (n) => n + 1 };`;
    const { run } = await startPlugins({ "p.js": code }, { p: placed("./p.js") });
    expect((await run("p", 1)).output).toBe(2);
    expect((await run("p", 11)).error).toEqual({ code: "INVALID_INPUT", message: 'invalid input for "p": too big' });
    expect((await run("p", 6)).error.code).toBe("INVALID_OUTPUT");
  });

  test("carries a payload of megabytes both ways", async () => {
    const { run } = await startPlugins({ "p.js": "export default (text) => text;" }, { p: placed("./p.js") });
    const text = "世界 ".repeat(1_000_000);
    expect((await run("p", text)).output === text).toBe(true);
  });

  test("is checked and described by its zod schemas", async () => {
    const code = `import { definePlugin } from "conclave-agents/plugin"; import { z } from "zod";
      export default definePlugin({
        description: "Scales", input: z.object({ n: z.number() }), output: z.number().max(100),
        config: z.strictObject({ factor: z.number().default(2) }),
        execute: ({ n }: { n: number }, ctx) => n * ctx.config.factor });`;
    const { run, app, dir } = await startPlugins({ "p.ts": code }, { p: placed("./p.ts") });
    expect((await run("p", { n: 4 })).output).toBe(8);
    expect((await run("p", { n: "4" })).error.code).toBe("INVALID_INPUT");
    expect((await run("p", { n: 99 })).error.code).toBe("INVALID_OUTPUT");
    expect(await app.describe("p")).toMatchObject({ description: "Scales", input: { required: ["n"] } });
    await expect(startPlugins(dir, { p: placed("./p.ts", { config: { factr: 1 } }) })).rejects.toThrow(/factr.*factor/);
  });

  test("sees the facts of its call, and reports details, usage, state and logs", async () => {
    const code = `export default async (_, ctx) => {
      ctx.setDetails({ a: 1 }); ctx.addUsage({ inputTokens: 3 }); ctx.log.info({ n: 1 }, "noted");
      await ctx.state.set("k", [1]);
      const { name, dir, runId, user, conversation, history, caller, streaming, config } = ctx;
      return { name, dir, runId, user, conversation, history, caller, streaming, config,
        timed: ctx.deadline > Date.now() && ctx.deadline < Infinity, key: ctx.idempotencyKey.startsWith(runId),
        state: [await ctx.state.get("k"), typeof (await ctx.state.get("none")), await ctx.state.shared()],
        chain: (await ctx.inspect()).chain.map((hop) => hop.plugin) }; };`;
    const outer = { use: (_: unknown, ctx: any) => ctx.ask("p", null, { history: [{ role: "user", content: "hi" }] }) };
    const { run, dir, logs } = await startPlugins(
      { "p.js": code },
      { outer, p: placed("./p.js", { config: { x: 1 } }) },
    );
    const { output, runId } = await run("outer", null, { user: "u", conversation: "c" });
    expect(output).toEqual({
      ok: true,
      details: { a: 1 },
      usage: { inputTokens: 3, outputTokens: 0 },
      output: {
        ...{ name: "p", dir, runId, user: "u", conversation: "c", caller: "outer", streaming: false, config: { x: 1 } },
        ...{ history: [{ role: "user", content: "hi" }], timed: true, key: true, chain: ["outer", "p"] },
        state: [[1], "undefined", { p: { k: [1] } }],
      },
    });
    expect(logs).toContainEqual(expect.objectContaining({ plugin: "p", run: runId, n: 1, msg: "noted" }));
  });

  test("calls other plugins, within its grant", async () => {
    const code = actions(`
      request: (ctx, to) => ctx.request(to, 1), ask: (ctx, to) => ctx.ask(to, 1), notify: (ctx) => ctx.notify("who", 2),
      describe: (ctx) => ctx.describe("who"), forget(ctx) { ctx.request("secret"); return sleep(20); },
      hurry: (ctx) => ctx.request("hang", null, { timeout: 20 }), core: (ctx) => ctx.emit("plugin.state"),
      cancel(ctx) { const stop = new AbortController(); setTimeout(() => stop.abort(), 5);
        return ctx.request("hang", null, { signal: stop.signal }); }`);
    const seen: unknown[] = [];
    const { run } = await startPlugins(
      { "p.js": code },
      {
        p: placed("./p.js", { permissions: { call: ["who", "hang"] } }),
        who: { use: (input: unknown, ctx: any) => seen.push(input) && ctx.caller, description: "Says who" },
        hang: turnstile().plugin,
        secret: { use: () => "secret" },
      },
    );
    expect((await run("p", ["request", "who"])).output).toBe("p");
    expect((await run("p", ["request", "secret"])).error.code).toBe("PERMISSION_DENIED");
    expect((await run("p", ["ask", "secret"])).output).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
    expect((await run("p", "describe")).output.description).toBe("Says who");
    expect((await run("p", "forget")).ok).toBe(true);
    expect((await run("p", "hurry")).error.code).toBe("TIMEOUT");
    expect((await run("p", "cancel")).error.code).toBe("CANCELLED");
    expect((await run("p", "core")).error.code).toBe("PERMISSION_DENIED");
    await run("p", "notify");
    await until(() => seen.includes(2));
  });

  test("streams, passes a stream on, and reads one", async () => {
    const code = `export default async (_, ctx) => {
      await ctx.write("<"); await ctx.request("source", null, { stream: true });
      const read = []; await ctx.request("source", null, { stream: async (chunk) => void read.push(chunk.text) });
      await ctx.write({ type: "end" }); return read; };`;
    const source = { use: (_: unknown, ctx: any) => ctx.write("a").then(() => ctx.write("b")) };
    const { app } = await startPlugins({ "p.js": code }, { p: placed("./p.js"), source });
    const stream = app.stream(null, { agent: "p" });
    const chunks: unknown[] = [];
    for await (const chunk of stream) chunks.push(chunk.text ?? chunk.type);
    expect(chunks).toEqual(["<", "a", "b", "end"]);
    expect(await stream.result).toMatchObject({ output: ["a", "b"] });
  });

  test("wraps calls as middleware, and lists tools", async () => {
    const files = {
      "m.js": `export default async (input, ctx) => ctx.target + ":" +
        (await ctx.next(input + "!", { details: ({ n }) => ctx.setDetails({ seen: n }) }));`,
      "t.js": `export default { name: "shouter", tools: () => [{ name: "up" }],
        execute(input, ctx) { ctx.setDetails({ n: 1 }); return ctx.tool + input; } };`,
    };
    const { run, app } = await startPlugins(files, { m: placed("./m.js"), t: placed("./t.js", { middleware: ["m"] }) });
    const { output, details } = await run("t.up", "x");
    expect([output, details]).toEqual(["t.up:upx!", { seen: 1 }]);
    expect(await app.describe("t")).toMatchObject({ kind: "shouter", tools: [{ name: "up" }] });
  });

  test("handles events, provides and uses services, runs timers, and is disposed in order", async () => {
    const code = `export default {
      on: { ping: (n, ctx) => void ctx.self.pings.push([n, ctx.caller]) },
      setup(ctx) {
        const self = { pings: [], ticks: 0 };
        ctx.provide("maths", { add: (a, b = 10) => a + b });
        const stop = ctx.every(5, () => ++self.ticks === 2 && stop());
        ctx.on("ping", () => self.pings.push("unsubscribed"))();
        ctx.defer(() => ctx.log.info("deferred"));
        return self;
      },
      async execute(_, ctx) { await ctx.emitAndWait("pong", 1); return { ...ctx.self, now: await ctx.service("clock").now() }; },
      dispose: (ctx) => ctx.log.info("disposed") };`;
    const pongs: unknown[] = [];
    const other = {
      on: { pong: (n: unknown) => pongs.push(n) },
      setup: (ctx: any) => void ctx.provide("clock", { now: () => 12 }),
      async execute(_: unknown, ctx: any) {
        await ctx.emitAndWait("ping", 7);
        const maths = ctx.service("maths");
        return [await maths.add(1, 2), await maths.add(1), await maths.none().catch((error: any) => error.code)];
      },
    };
    const p = placed("./p.js", { permissions: { call: ["*"], provide: ["maths"] } });
    const { run, app, logs } = await startPlugins({ "p.js": code }, { p, other: { use: other } });
    expect((await run("other")).output).toEqual([3, 11, "NOT_FOUND"]);
    await until(async () => (await run("p")).output.ticks === 2);
    expect((await run("p")).output).toEqual({ pings: [[7, "other"]], ticks: 2, now: 12 });
    expect(pongs[0]).toBe(1);
    await app.close();
    expect(logs.map(({ msg }) => msg).filter((msg) => /^d/.test(msg))).toEqual(["disposed", "deferred"]);
  });

  test("hears of a timeout or a cancellation, and the calls beside it go on", async () => {
    const code = actions(
      `async wait(ctx) { ctx.notify("gate"); await aborted(ctx); reasons.push(ctx.signal.reason.code); },
       beside: (ctx) => ctx.request("gate").then(() => reasons)`,
      "const reasons = [];",
    );
    const { plugin, reached, open } = turnstile();
    const { run } = await startPlugins({ "p.js": code }, { p: placed("./p.js", { grace: "30s" }), gate: plugin });
    const beside = run("p", "beside");
    await reached();
    const controller = new AbortController();
    const cancelled = run("p", "wait", { signal: controller.signal });
    const timedOut = run("p", "wait", { timeout: 200 });
    await reached(2);
    controller.abort();
    expect((await cancelled).error.code).toBe("CANCELLED");
    expect((await timedOut).error.code).toBe("TIMEOUT");
    open();
    expect((await beside).output.sort()).toEqual(["CANCELLED", "TIMEOUT"]);
  });

  test("takes serial calls in order on one instance, with state of its own for each name", async () => {
    const code = `let busy = false; const seen = [];
      export default async (n) => { if (busy) throw new Error("overlap");
        busy = true; await new Promise((resolve) => setTimeout(resolve, 2)); busy = false; seen.push(n); return seen; };`;
    const serial = placed("./p.js", { concurrency: "serial" });
    const { run } = await startPlugins({ "p.js": code }, { a: serial, b: serial });
    const results = await Promise.all([1, 2, 3, 4].map((n) => run("a", n)));
    expect(results.at(-1).output).toEqual([1, 2, 3, 4]);
    expect((await run("b", 9)).output).toEqual([9]);
  });

  test("fails with the cause when it cannot load or be set up", async () => {
    const files = {
      "syntax.ts": "export default (a: number => 1;",
      "throws.js": 'throw new Error("at the top"); export default () => 1;',
      "missing.js": 'import "./absent"; export default () => 1;',
      "empty.js": "export const x = 1;",
      "setup.js": 'export default { setup() { throw new Error("no setup"); }, execute() {} };',
      "typo.js": 'import { x /* , z */, y as z } from "./empty.js"; export default () => z;',
      "class.js": "export default class { execute() {} }",
      "yields.js": "export default async function* () {}",
    };
    const { run } = await startPlugins(files, Object.fromEntries(Object.keys(files).map((f) => [f, placed(`./${f}`)])));
    const causes = [
      /syntax\.ts:1: Expected/,
      /throws\.js:1: at the top/,
      /missing\.js:1: .*absent: there is no such file/,
      /default export/,
      /setup\.js:1: no setup/,
      /typo\.js:1: No matching export in "empty.js" for import "y"/,
      /export an instance/,
      /ctx.write/,
    ];
    for (const [index, name] of Object.keys(files).entries()) {
      expect((await run(name)).error).toMatchObject({
        code: "PLUGIN_FAILED",
        message: expect.stringMatching(causes[index]!),
      });
    }
  });
});
