import { expect, test } from "vitest";
import { forward, gate, start } from "../support.js";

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
    (await Promise.all([...runs.slice(0, 3), release.then(() => runs[2]).then(() => app.run(5))])).map(({ ok }) => ok),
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
  expect(results.map((result) => (result.ok ? result.output : result.error.code)).sort()).toEqual(["HOP_LIMIT", "ok"]);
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
