import { getEventListeners } from "node:events";
import { ConclaveError, definePlugin } from "conclave-agents";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { gate, start, until } from "../support.js";

const never = () => new Promise(() => {});
const forward = (to: string) => (input: unknown, ctx: any) => ctx.request(to, input);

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
      agents: { main: (_: unknown, ctx: any) => void ctx.request("bad"), bad: () => Promise.reject(new Error("late")) },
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

describe("deadlines and cancellation", () => {
  const watched = (reasons: string[]) => (_: unknown, ctx: any) => {
    ctx.signal.addEventListener("abort", () => reasons.push(ctx.signal.reason.code));
    return never();
  };

  test("a timeout reaches every descendant", async () => {
    const reasons: string[] = [];
    const app = await start({
      agents: { main: { use: forward("middle"), timeout: "30ms" }, middle: forward("leaf"), leaf: watched(reasons) },
    });
    expect(await app.run(1)).toMatchObject({
      error: { code: "TIMEOUT", message: '"main" did not answer within 30 ms' },
    });
    expect(reasons).toEqual(["TIMEOUT"]);
  });

  test("cancellation reaches a notify whose sender has already answered", async () => {
    const reasons: string[] = [];
    const stop = new AbortController();
    const main = async (_: unknown, ctx: any) => {
      await ctx.request("sender");
      stop.abort();
      return never();
    };
    const app = await start({
      agents: {
        main,
        sender: (_: unknown, ctx: any) => ctx.notify("leaf"),
        leaf: { use: watched(reasons), warm: true },
      },
    });
    expect(await app.run(1, { signal: stop.signal })).toMatchObject({ error: { code: "CANCELLED" } });
    expect(reasons).toEqual(["CANCELLED"]);
  });

  test("a run whose signal has already aborted calls nothing", async () => {
    let calls = 0;
    const app = await start({ agents: { main: () => ++calls } });
    expect([await app.run(1, { signal: AbortSignal.abort() }), calls]).toMatchObject([
      { error: { code: "CANCELLED" } },
      0,
    ]);
  });

  test.each(["5s", Number.NaN, -1])("a timeout of %s is refused", async (timeout: any) => {
    const app = await start({ agents: { main: (_: unknown, ctx: any) => ctx.request("main", 1, { timeout }) } });
    expect([await app.run(1, { timeout }), await app.run(1)]).toMatchObject(
      Array(2).fill({ error: { code: "INVALID_INPUT" } }),
    );
  });

  test("many runs can share one signal", async () => {
    const stop = new AbortController();
    const app = await start({ agents: { main: never } });
    const runs = Array.from({ length: 50 }, (_, n) => app.run(n, { signal: stop.signal, record: n % 2 === 0 }));
    expect(getEventListeners(stop.signal, "abort")).toHaveLength(1);
    stop.abort();
    expect(await Promise.all(runs)).toMatchObject(Array(50).fill({ error: { code: "CANCELLED" } }));
  });

  test("a caller that fails cancels what it was waiting for", async () => {
    const reasons: string[] = [];
    const main = (_: unknown, ctx: any) => Promise.all([ctx.request("leaf"), ctx.request("bad")]);
    const bad = () =>
      until(() => app.plugins().find(({ name }) => name === "leaf")?.state === "active").then(() =>
        Promise.reject(new Error("x")),
      );
    const app = await start({ agents: { main, bad, leaf: watched(reasons) } });
    await app.run(1);
    expect(reasons).toEqual(["CANCELLED"]);
  });

  test("code that blocks past its deadline times out, as it would in a worker", async () => {
    const app = await start({
      agents: {
        main: {
          warm: true,
          timeout: "5ms",
          use: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30),
        },
      },
    });
    expect(await app.run(1)).toMatchObject({ error: { code: "TIMEOUT" } });
  });

  test("close waits for runs under way, and cancels those that outlast drain", async () => {
    const release = gate();
    const app = await start({ agents: { main: () => release.then(() => "done"), stuck: never } });
    const runs = [app.run(1), app.run(1, { agent: "stuck" })];
    const closing = app.close({ drain: 300 });
    release.open();
    await closing;
    expect(await Promise.all(runs)).toMatchObject([{ output: "done" }, { error: { code: "CANCELLED" } }]);
  });
});

describe("queues", () => {
  test("a serial plugin takes one call at a time, in arrival order", async () => {
    const seen: string[] = [];
    const use = async (n: number) => {
      seen.push(`+${n}`);
      await new Promise(setImmediate);
      seen.push(`-${n}`);
    };
    const app = await start({ agents: { main: { use, concurrency: "serial" } } });
    await Promise.all([1, 2, 3].map((n) => app.run(n)));
    expect(seen.join("")).toBe("+1-1+2-2+3-3");
  });

  test("a serial plugin is not entered while a call that timed out is still running", async () => {
    const [release, entered] = [gate(), [] as number[]];
    const app = await start({
      agents: { main: { use: (n: number) => entered.push(n) && release, concurrency: "serial", warm: true } },
    });
    await app.run(1, { timeout: 10 });
    const second = app.run(2);
    expect(entered).toEqual([1]);
    release.open();
    expect([(await second).ok, entered]).toEqual([true, [1, 2]]);
  });

  test.each([[[]], [["retry"]]])(
    "a plugin's timeout does not count time in its queue (middleware: %j)",
    async (middleware) => {
      const use = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms, ms));
      const app = await start({ agents: { main: { use, concurrency: "serial", timeout: 400, middleware } } });
      const healthy = Array.from({ length: 30 }, () => app.run(20));
      const [hurried, slow] = [app.run(20, { timeout: 100 }), app.run(600)];
      expect((await Promise.all(healthy)).filter(({ ok }) => !ok)).toEqual([]);
      expect(await hurried).toMatchObject({ error: { code: "TIMEOUT" } });
      expect(await slow).toMatchObject({ error: { code: "TIMEOUT", message: '"main" did not answer within 400 ms' } });
    },
  );

  test("calls that wait behind one that never stops are given up", async () => {
    const main = { use: () => gate(), concurrency: "serial", timeout: 20, grace: 10 };
    const app = await start({ agents: { main } });
    const results = await Promise.all([1, 2, 3].map((n) => app.run(n)));
    const held = { error: { code: "TIMEOUT", message: expect.stringContaining("held up by an earlier call") } };
    expect(results).toMatchObject([{ error: { code: "TIMEOUT" } }, held, held]);
  });

  test("a long queue of calls that finish at once does not overflow the stack", async () => {
    const app = await start({ agents: { main: { use: (n: number) => n, concurrency: "serial" } } });
    const results = await Promise.all(Array.from({ length: 10_000 }, (_, n) => app.run(n)));
    expect(results.filter((result, n) => !result.ok || result.output !== n)).toEqual([]);
  });

  test("a full queue sheds work with OVERLOADED, and recovers", async () => {
    const release = gate();
    const app = await start({ agents: { main: { use: () => release, maxInFlight: 2, maxQueue: 1 } } });
    const runs = [1, 2, 3, 4].map((n) => app.run(n));
    expect(await runs[3]).toMatchObject({ error: { code: "OVERLOADED" } });
    release.open();
    expect(
      (await Promise.all([...runs.slice(0, 3), release.then(() => runs[2]).then(() => app.run(5))])).map(
        ({ ok }) => ok,
      ),
    ).toEqual([true, true, true, true]);
  });

  test("a loop ends with HOP_LIMIT and its path", async () => {
    const app = await start({ limits: { hops: 4 }, agents: { a: forward("b"), b: forward("a") } });
    await expect(app.request("a")).rejects.toMatchObject({
      code: "HOP_LIMIT",
      message: expect.stringContaining("a -> b -> a -> b -> a"),
    });
  });

  test("a call back into a waiting serial plugin fails at once", async () => {
    const app = await start({ agents: { a: { use: forward("b"), concurrency: "serial" }, b: forward("a") } });
    await expect(app.request("a")).rejects.toThrow('"a" is serial, and is itself waiting for this call: a -> b -> a');
  });

  test("two runs that lock two serial plugins in opposite order do not deadlock", async () => {
    const both = gate();
    let entered = 0;
    const cross = (other: string) => ({
      concurrency: "serial",
      use: async (isFirst: boolean, ctx: any) => {
        if (!isFirst) return "ok";
        if (++entered === 2) both.open();
        await both;
        return ctx.request(other, false);
      },
    });
    const app = await start({ agents: { a: cross("b"), b: cross("a") } });
    const results = await Promise.all(["a", "b"].map((agent) => app.run(true, { agent })));
    expect(results.map((result) => (result.ok ? result.output : result.error.code)).sort()).toEqual([
      "HOP_LIMIT",
      "ok",
    ]);
  });

  test("a serial plugin may notify itself", async () => {
    const seen: number[] = [];
    const app = await start({
      agents: {
        main: { concurrency: "serial", use: (n: number, ctx: any) => seen.push(n) < 3 && ctx.notify("main", n + 1) },
      },
    });
    await app.run(1);
    await app.close();
    expect(seen).toEqual([1, 2, 3]);
  });

  test("runs in one conversation take turns, and one that gives up lets nobody overtake", async () => {
    const [release, seen] = [gate(), [] as string[]];
    const app = await start({ agents: { main: (name: string) => seen.push(name) && name === "first" && release } });
    const first = app.run("first", { conversation: "c" });
    const [second, third] = [
      app.run("second", { conversation: "c", timeout: 10 }),
      app.run("third", { conversation: "c" }),
    ];
    await app.run("other", { conversation: "d" });
    expect([await second, seen]).toMatchObject([{ error: { code: "TIMEOUT" } }, ["first", "other"]]);
    release.open();
    await Promise.all([first, third]);
    expect(seen.at(-1)).toBe("third");
  });
});

describe("the run's context", () => {
  const spender = (tokens: number, ctx: any) =>
    ctx.addUsage({ inputTokens: tokens, outputTokens: 1, cost: 0.5, steps: 1 });
  const twice = async (n: number, ctx: any) => [await ctx.request("model", n), await ctx.request("model", n)];

  test("usage is summed over all descendants", async () => {
    const app = await start({ agents: { main: forward("twice"), twice, model: spender } });
    expect((await app.run(10)).usage).toEqual({ inputTokens: 20, outputTokens: 2, cost: 1 });
  });

  test.each([{ steps: 1 }, { tokens: 15 }, { cost: 0.75 }])("a budget of %o stops the run", async (budget) => {
    const agents = { main: forward("twice"), twice, model: spender };
    const exceeded = { error: { code: "BUDGET_EXCEEDED" } };
    expect(await (await start({ budget, agents })).run(10)).toMatchObject(exceeded);
    expect(await (await start({ agents })).run(10, { budget })).toMatchObject(exceeded);
    expect(await (await start({ agents: { ...agents, twice: { use: twice, budget } } })).run(10)).toMatchObject(
      exceeded,
    );
  });

  test("ids and the chain of calls reach a descendant", async () => {
    const leaf = async (_: unknown, ctx: any) => [
      ctx.runId,
      ctx.user,
      ctx.conversation,
      ctx.caller,
      (await ctx.inspect()).chain,
    ];
    const app = await start({ agents: { main: forward("leaf"), leaf } });
    const hop = (plugin: string) => ({ plugin, startedAt: expect.any(Number), elapsed: expect.any(Number) });
    expect(await app.request("main", 1, { runId: "r", user: "u", conversation: "c" })).toEqual([
      "r",
      "u",
      "c",
      "main",
      [hop("main"), hop("leaf")],
    ]);
  });

  test("a plugin writes only its own scratch state, reads everyone's, and the next run starts empty", async () => {
    const main = async (_: unknown, ctx: any) => {
      const before = await ctx.state.shared();
      await ctx.state.set("key", "main's");
      await ctx.request("other");
      (await ctx.state.shared()).other.key = "forged";
      return [before, await ctx.state.get("key"), await ctx.state.shared()];
    };
    const app = await start({ agents: { main, other: (_: unknown, ctx: any) => ctx.state.set("key", "other's") } });
    const expected = [{}, "main's", { main: { key: "main's" }, other: { key: "other's" } }];
    expect([await app.request("main"), await app.request("main")]).toEqual([expected, expected]);
  });

  test("a plugin's scratch state is limited as a whole, and overwriting costs nothing", async () => {
    const main = async (isNew: boolean, ctx: any) => {
      for (let i = 0; i < 50; i++) await ctx.state.set(isNew ? `key${i}` : "key", "x".repeat(100));
    };
    const app = await start({ limits: { payload: "1KB" }, agents: { main } });
    expect([await app.run(false), await app.run(true)]).toMatchObject([{ ok: true }, { error: { code: "TOO_LARGE" } }]);
  });

  test("a call grant is enforced, and its denial names the YAML that lifts it", async () => {
    const main = { use: (to: string, ctx: any) => ctx.request(to), permissions: { call: ["math.*"] } };
    const app = await start({ agents: { main, "math.add": () => "added", secret: () => "leak" } });
    expect(await app.request("main", "math.add")).toBe("added");
    await expect(app.request("main", "secret")).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
    expect(app.logs).toContainEqual(
      expect.objectContaining({ plugin: "main", resource: "secret", grant: 'permissions: { call: ["secret"] }' }),
    );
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
