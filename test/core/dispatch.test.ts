import { ConclaveError, definePlugin } from "conclave-agents";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { forward, start, until } from "../support.js";

describe("results", () => {
  test("a run gives a Result of the documented shape", async () => {
    const app = await start({ agents: { main: (n: number) => n * 2 } });
    expect(await app.run(2, { runId: "r" })).toStrictEqual({
      runId: "r",
      ok: true,
      output: 4,
      details: {},
      usage: { inputTokens: 0, outputTokens: 0 },
    });
  });

  test.each([
    [new Error("boom"), "PLUGIN_FAILED", "boom"],
    ["text", "PLUGIN_FAILED", "text"],
    [new TypeError("fetch failed", { cause: new Error("refused") }), "PLUGIN_FAILED", "fetch failed: refused"],
    [undefined, "PLUGIN_FAILED", "undefined"],
    [Object.assign(new Error("gone"), { code: "ENOENT" }), "PLUGIN_FAILED", "gone"],
    [new ConclaveError("RATE_LIMITED", "slow down"), "RATE_LIMITED", "slow down"],
  ])("throwing %s is a failed Result", async (thrown, code, message) => {
    const app = await start({ agents: { main: forward("inner"), inner: () => Promise.reject(thrown) } });
    expect(await app.run(1)).toMatchObject({ ok: false, error: { code, message } });
    await expect(app.request("inner")).rejects.toMatchObject({ code, message });
  });

  test("input and output are checked against their schemas", async () => {
    const main = definePlugin({
      input: z.object({ n: z.number() }),
      output: z.number().positive(),
      execute: ({ n }) => n,
    });
    const app = await start({ agents: { main } });
    expect(await app.run({ n: "1" })).toMatchObject({
      error: { code: "INVALID_INPUT", message: expect.stringContaining("n: ") },
    });
    expect(await app.run({ n: -1 })).toMatchObject({ error: { code: "INVALID_OUTPUT" } });
    expect((await app.describe("main")).input).toMatchObject({ type: "object", required: ["n"] });
  });

  test("an unknown name suggests the nearest", async () => {
    const app = await start({ agents: { billing: () => 1 } });
    expect(await app.run(1, { agent: "biling" })).toMatchObject({
      error: { code: "NOT_FOUND", message: expect.stringContaining('did you mean "billing"') },
    });
  });

  test("two orchestrators in one process share nothing", async () => {
    const [a, b] = [await start({ agents: { main: () => "a" } }), await start({ agents: { main: () => "b" } })];
    await a.close();
    expect([await a.run(1), await b.run(1)]).toMatchObject([{ error: { code: "UNAVAILABLE" } }, { output: "b" }]);
  });

  test("a request that is never awaited does not crash the host when it fails", async () => {
    const app = await start({
      agents: {
        async main(_: unknown, ctx: any) {
          ctx.request("bad");
          await new Promise(setImmediate);
        },
        bad: () => Promise.reject(new Error("late")),
      },
    });
    expect((await app.run(1)).ok).toBe(true);
    await until(() => app.logs.some(({ msg }) => msg === "late"));
  });

  test("ctx can be destructured", async () => {
    const main = async (n: number, { request, setDetails, name }: any) => {
      setDetails({ name });
      return request("double", n);
    };
    const app = await start({ agents: { main, double: (n: number) => n * 2 } });
    expect(await app.run(2)).toMatchObject({ output: 4, details: { name: "main" } });
  });
});

describe("streams", () => {
  test("a reader that stops reading holds the writer back, and leaving the loop cancels the run", async () => {
    let written = 0;
    const writer = async (_: unknown, ctx: any) => {
      while (!ctx.signal.aborted) await ctx.write(String(written++));
    };
    const app = await start({
      agents: { main: (_: unknown, ctx: any) => ctx.request("writer", null, { stream: true }), writer },
    });
    const stream = app.stream(null);
    for await (const chunk of stream) {
      expect(chunk).toEqual({ type: "text", text: "0" });
      await new Promise(setImmediate);
      break;
    }
    expect(await stream.result).toMatchObject({ error: { code: "CANCELLED" } });
    expect(written).toBeLessThan(200);
  });

  test("awaiting only the result does not stall a long stream", async () => {
    const main = async (_: unknown, ctx: any) => {
      for (let i = 0; i < 500; i++) await ctx.write("x");
      return "done";
    };
    expect(await (await start({ agents: { main } })).stream(null).result).toMatchObject({ output: "done" });
  });
});

describe("logs and counts", () => {
  test("each plugin has its own log level, and a call's line carries run, plugin and duration", async () => {
    const app = await start({ agents: { main: forward("loud"), loud: { use: () => 1, logLevel: "debug" } } });
    await app.run(1, { runId: "r" });
    expect(app.logs.filter(({ msg }) => msg === "call finished")).toMatchObject([
      { run: "r", plugin: "loud", duration: expect.any(Number) },
    ]);
  });

  test("a failure is warned of once, where it began, and counted in each plugin", async () => {
    const app = await start({ agents: { main: forward("bad"), bad: () => Promise.reject(new Error("x")) } });
    await app.run(1);
    expect(app.logs).toMatchObject([{ level: "warn", plugin: "bad", code: "PLUGIN_FAILED" }]);
    const [main, bad] = app.plugins();
    expect([main?.stats, bad?.stats]).toMatchObject([
      { calls: 1, errors: 1, running: 0 },
      { calls: 1, errors: 1 },
    ]);
    expect(main!.stats.runTime).toBeGreaterThan(0);
    expect(bad!.stats.waitTime).toBeGreaterThan(0);
  });
});
