import { describe, expect, test } from "vitest";
import { until } from "../support.js";
import { actions, isAlive, startPlugins, turnstile } from "./support.js";

const call = { call: ["*"] };

describe.each(["thread", "process", "wasm"])("the %s pool", (isolation) => {
  test("overlaps calls in a worker and spreads them over `workers`", async () => {
    const code = 'const id = Math.random(); export default (_, ctx) => ctx.request("gate").then(() => id);';
    const { plugin, reached, open } = turnstile();
    const { run } = await startPlugins(
      { "p.js": code },
      { p: { use: "./p.js", isolation, workers: 2, permissions: call }, gate: plugin },
    );
    const results = Promise.all(Array.from({ length: 6 }, () => run("p")));
    await reached(6);
    open();
    expect(new Set((await results).map(({ output }) => output)).size).toBe(2);
  });

  test("sends a fast reply before the next call in its batch blocks the worker", async () => {
    const code = actions("async fast() { await null; return 1; }, block() { for (;;); }");
    const { run } = await startPlugins({ "p.js": code }, { p: { use: "./p.js", isolation, grace: 50 } });
    await run("p", "fast");
    const controller = new AbortController();
    const [fast, blocked] = [run("p", "fast"), run("p", "block", { signal: controller.signal })];
    expect((await fast).output).toBe(1);
    controller.abort();
    await blocked;
  });
});

test("an idle worker is disposed and stopped, unless it is serial, warm or subscribed", async () => {
  const files = {
    "p.js": 'export default { execute: () => process.pid, dispose: (ctx) => ctx.log.info("disposed") };',
    "listens.js": 'export default { setup: (ctx) => void ctx.on("x", () => {}), execute: () => process.pid };',
  };
  const idle = { use: "./p.js", idleTimeout: 30 };
  const { run, logs } = await startPlugins(files, {
    serial: { ...idle, concurrency: "serial" },
    warm: { ...idle, warm: true },
    listens: { ...idle, use: "./listens.js" },
    plain: { ...idle, idleTimeout: 200 },
  });
  const pids = async () => {
    const found: number[] = [];
    for (const name of ["serial", "warm", "listens", "plain"]) found.push((await run(name)).output);
    return found;
  };
  const before = await pids();
  await until(() => !isAlive(before[3]!));
  expect(logs.filter(({ msg }) => msg === "disposed")).toMatchObject([{ plugin: "plain" }]);
  expect((await pids()).map((pid, index) => pid === before[index])).toEqual([true, true, true, false]);
});

test("the worker that checked a plugin goes if no call follows", async () => {
  const { logs } = await startPlugins(
    { "p.js": "console.log(String(process.pid)); export default () => 1;" },
    { p: { use: "./p.js" } },
  );
  await until(() => logs.some(({ plugin }) => plugin === "p"));
  await until(() => !isAlive(Number(logs.find(({ plugin }) => plugin === "p").msg)));
});

test("with several workers, and after they crash, an event is handled once and timers go on", async () => {
  const code = `export default {
    setup(ctx) { ctx.every(20, () => ctx.request("note", { tick: process.pid })); ctx.log.info({ pid: process.pid }, "up"); },
    on: { news: (n, ctx) => ctx.request("note", { n }) } };`;
  const notes: any[] = [];
  const { run, logs, app } = await startPlugins(
    { "p.js": code },
    {
      p: { use: "./p.js", workers: 2, permissions: call },
      note: { use: (note: unknown) => void notes.push(note) },
      announce: { use: (n: number, ctx: any) => ctx.emitAndWait("news", n) },
    },
  );
  const pids = () => logs.filter(({ msg }) => msg === "up").map(({ pid }) => pid);
  await run("announce", 1);
  const first = pids();
  expect(first).toHaveLength(2);
  for (const pid of first) process.kill(pid, "SIGKILL");
  await until(() => notes.some(({ tick }) => tick && !first.includes(tick)));
  await run("announce", 2);
  expect(notes.filter(({ n }) => n)).toEqual([{ n: 1 }, { n: 2 }]);
  await app.close();
  expect(pids().filter(isAlive)).toEqual([]);
});
