import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { forward, gate, never, start, until } from "../support.js";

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
