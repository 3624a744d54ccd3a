import { describe, expect, test } from "vitest";
import { until, writeFiles } from "../support.js";
import { actions, isAlive, startPlugins, turnstile } from "./support.js";

const FAULTY = actions(
  `id: () => id, pid: () => process.pid, hold: (ctx) => ctx.request("gate").then(() => id),
   reject() { Promise.reject(new Error("stray")); return sleep(60000); },
   later() { setTimeout(() => { throw new Error("stray"); }); return sleep(60000); },
   parting() { Promise.reject(new Error("stray")); return id; },
   exit: () => process.exit(3), kill: () => process.kill(process.pid, "SIGKILL"),
   loop() { for (;;); }, async spin() { for (;;) await null; },
   deaf(ctx) { ctx.notify("gate"); return sleep(60000); },
   heap() { for (const kept = []; ; ) kept.push(new Array(100000).fill(kept.length)); },
   buffers() { for (const kept = []; ; ) kept.push(Buffer.alloc(2 ** 22, 1)); },
   recurse: function deeper() { return 1 + deeper(); },
   print() { for (;;) console.log("x".repeat(200)); }, logs(ctx) { for (;;) ctx.log.debug("x".repeat(200)); },
   async flood(ctx, how) { const text = "x".repeat(2 ** 22); await Promise.all(Array.from({ length: 16 }, () => ctx[how]("gate", text))); },
   async hoard(ctx) { await ctx.state.set("k", "x".repeat(2 ** 22)); for (let i = 0; i < 300; i++) ctx.state.get("k"); for (;;); },
   async frame(_, text) { (await import("node:fs")).writeSync(4, text + "\\n"); return sleep(60000); },
   async endless() { const { writeSync } = await import("node:fs"); for (;;) writeSync(4, "x".repeat(65536)); }`,
  "const id = Math.random();",
);

async function faulty(settings: object = {}, rest: object = {}) {
  const { plugin, ...control } = turnstile();
  const p = { use: "./p.js", maxMemory: "48MB", grace: 200, permissions: { call: ["gate"] }, ...settings };
  const other = { use: "./p.js", concurrency: "serial" };
  return { ...control, ...(await startPlugins({ "p.js": FAULTY }, { p, other, gate: plugin }, rest)) };
}

const ALL = ["process", "thread", "wasm"];
const NODE = ["process", "thread"];
const FAULTS: [action: string | string[], placements: string[], code: string, message: RegExp][] = [
  ["reject", NODE, "PLUGIN_CRASHED", /stray/],
  ["later", ALL, "PLUGIN_CRASHED", /stray/],
  ["exit", NODE, "PLUGIN_CRASHED", /code 3/],
  ["kill", ["process"], "PLUGIN_CRASHED", /SIGKILL/],
  ["heap", ALL, "PLUGIN_CRASHED", /out of memory/],
  ["buffers", NODE, "PLUGIN_CRASHED", /out of memory/],
  ["loop", ALL, "TIMEOUT", /did not answer/],
  ["spin", ALL, "TIMEOUT", /did not answer/],
  ["print", ALL, "TIMEOUT", /did not answer/],
  ["logs", ALL, "TIMEOUT", /did not answer/],
  [["frame", "not json"], ["process"], "PLUGIN_CRASHED", /malformed/],
  [["frame", '["done",999,1]'], ["process"], "PLUGIN_CRASHED", /malformed/],
  [
    ["frame", '["comlink",{"id":"1","type":"APPLY","path":["constructor"]}]'],
    ["process"],
    "PLUGIN_CRASHED",
    /malformed/,
  ],
  ["endless", ["process"], "TOO_LARGE", /more than/],
];

describe.each(ALL)("a fault in a %s worker", (isolation) => {
  test("ends its call with the right code, spares other plugins, and leaves a fresh worker", async () => {
    const { run, logs } = await faulty({ isolation }, { limits: { payload: "1MB" } });
    const bystander = (await run("other", "id")).output;
    for (const [action, , code, message] of FAULTS.filter(([, placements]) => placements.includes(isolation))) {
      const before = (await run("p", "id")).output;
      const result = run("p", action, code === "TIMEOUT" ? { timeout: 150 } : {});
      expect((await run("other", "id")).output).toBe(bystander);
      expect((await result).error, String(action)).toEqual({ code, message: expect.stringMatching(message) });
      const after = await run("p", "id");
      expect(after, String(action)).toMatchObject({ ok: true });
      expect(after.output).not.toBe(before);
    }
    expect(logs.some(({ msg }) => /lines a second is dropped/.test(msg))).toBe(true);
  });

  test.each(["notify", "request", "emit"])(
    "that sends by %s faster than is handled stops at maxMemory",
    async (how) => {
      const held: (() => void)[] = [];
      let isOpen = false;
      const hold = () => isOpen || new Promise<void>((resolve) => held.push(resolve));
      const p = { use: "./p.js", isolation, maxMemory: "48MB", permissions: { call: ["gate"] } };
      const { run } = await startPlugins(
        { "p.js": FAULTY },
        { p, gate: { use: { execute: hold, on: { gate: hold } } } },
      );
      const { error } = await run("p", ["flood", how]);
      expect(error).toMatchObject({ code: "OVERLOADED", message: expect.stringContaining("44MB") });
      await until(() => held.length === 11);

      isOpen = true;
      for (const release of held) release();
      expect(await run("p", ["flood", how])).toMatchObject({ ok: true });
    },
  );

  test("that is only a stack overflow is an ordinary failure", async () => {
    const { run } = await faulty({ isolation });
    expect((await run("p", "recurse")).error).toMatchObject({
      code: "PLUGIN_FAILED",
      message: expect.stringMatching(/stack/),
    });
  });

  test("while it loads is a timeout, not a hang", async () => {
    const { run } = await startPlugins(
      { "p.js": "for (;;); export default () => 1;" },
      { p: { use: "./p.js", isolation, startTimeout: 400 } },
    );
    expect((await run("p")).error).toMatchObject({ code: "TIMEOUT", message: expect.stringMatching(/startTimeout/) });
  });
});

test("a call that ignores its abort costs its worker, but only once the calls beside it are over", async () => {
  const { run, reached, open } = await faulty({ grace: 500 });
  const pid = (await run("p", "pid")).output;
  const controller = new AbortController();
  const [beside, deaf] = [run("p", "hold"), run("p", "deaf", { signal: controller.signal })];
  await reached(2);
  controller.abort();
  expect((await deaf).error.code).toBe("CANCELLED");
  await until(async () => (await run("p", "pid")).output !== pid);
  expect(isAlive(pid)).toBe(true);
  open();
  expect((await beside).ok).toBe(true);
  await until(() => !isAlive(pid));
});

test("the call after an endless loop does not wait for the grace period", async () => {
  const { run } = await faulty({ grace: "10m" });
  const stuck = (await run("p", "pid")).output;
  await run("p", "loop", { timeout: 100 });
  expect((await run("p", "pid")).output).toBeGreaterThan(0);
  process.kill(stuck, "SIGKILL");
});

test.each(NODE)("calls that a dying %s worker had not begun go to the next", async (isolation) => {
  const { run } = await faulty({ isolation });
  const first = await run("p", "parting");
  const results = await Promise.all(["id", "exit", "id"].map((action) => run("p", action)));
  expect(results.map(({ ok }) => ok)).toEqual([true, false, true]);
  expect(new Set([first, results[0], results[2]].map(({ output }) => output)).size).toBe(3);
});

test("a stuck child is killed while the host's own loop is blocked", async () => {
  const { run } = await faulty({ concurrency: "serial" });
  const pid = (await run("p", "pid")).output;
  const result = run("p", "loop", { timeout: 300 });
  await new Promise(setImmediate);
  for (const limit = Date.now() + 30_000; isAlive(pid) && Date.now() < limit; );
  expect(isAlive(pid)).toBe(false);
  expect((await result).error.code).toBe("TIMEOUT");
});

test("a child that answered in time is not killed for the host being blocked", async () => {
  const { run } = await faulty({ grace: 500 });
  const pid = (await run("p", "pid")).output;
  const result = run("p", "pid", { timeout: 50 });
  await new Promise((resolve) => process.nextTick(resolve));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 900);
  await result;
  expect((await run("p", "pid")).output).toBe(pid);
});

test("queued calls survive a crash, and the call in flight is not repeated", async () => {
  const { run } = await faulty({ concurrency: "serial" });
  const results = await Promise.all(["id", "exit", "id", "id"].map((action) => run("p", action)));
  expect(results.map(({ ok }) => ok)).toEqual([true, false, true, true]);
  expect(results[1].error.retryable).toBeUndefined();
});

test("an idempotent call in flight runs again after a kill", async () => {
  const { run, reached, open } = await faulty({ idempotent: true });
  const pid = (await run("p", "pid")).output;
  const result = run("p", "hold");
  await reached();
  process.kill(pid, "SIGKILL");
  await reached(2);
  open();
  expect((await result).ok).toBe(true);
});

test("an idempotent call that always crashes is given up, without taking the call beside it", async () => {
  const code = actions("exit: () => sleep(5).then(() => process.exit(1)), slow: () => sleep(300)");
  const { run, logs } = await startPlugins({ "p.js": code }, { p: { use: "./p.js", idempotent: true } });
  const [poison, innocent] = await Promise.all([run("p", "exit"), run("p", "slow")]);
  expect(poison.error).toMatchObject({ code: "PLUGIN_CRASHED", retryable: true });
  expect(innocent.ok).toBe(true);
  expect(logs.filter(({ msg, code }) => !code && /crashed/.test(msg))).toHaveLength(3);
});

test("an idempotent call that has streamed is not repeated", async () => {
  const code = 'export default async (_, ctx) => { await ctx.write("once"); process.exit(1); };';
  const { app } = await startPlugins({ "p.js": code }, { p: { use: "./p.js", idempotent: true } });
  const stream = app.stream(null, { agent: "p" });
  const chunks: unknown[] = [];
  for await (const { text } of stream) chunks.push(text);
  expect(chunks).toEqual(["once"]);
  expect(await stream.result).toMatchObject({ error: { code: "PLUGIN_CRASHED" } });
});

test("a plugin that keeps crashing fails fast, and recovers", async () => {
  const code = `import { readFileSync } from "node:fs";
    export default () => (readFileSync("health.txt", "utf8") === "well" ? "ok" : process.exit(1));`;
  const { run, dir } = await startPlugins(
    { "p.js": code, "health.txt": "ill" },
    { p: { use: "./p.js", permissions: { read: ["./health.txt"] } } },
  );
  for (let crashes = 0; crashes < 5; crashes++) expect((await run("p")).error.code).toBe("PLUGIN_CRASHED");
  expect((await run("p")).error).toMatchObject({ code: "UNAVAILABLE", retryAfter: expect.any(Number) });
  writeFiles(dir, { "health.txt": "well" });
  await until(async () => (await run("p")).ok);
});

test("a guest cannot log under another plugin's name", async () => {
  const code = 'export default (_, ctx) => ctx.log.info({ plugin: "other", level: "error" }, "forged");';
  const { run, logs } = await startPlugins({ "p.js": code }, { p: { use: "./p.js" } });
  await run("p");
  expect(logs.find(({ msg }) => msg === "forged")).toMatchObject({ plugin: "p", level: "info" });
});

test.each(["process", "wasm"])(
  "a %s worker that asks for answers and never reads them is killed",
  async (isolation) => {
    const { run } = await faulty({ isolation });
    expect((await run("p", "hoard")).error).toMatchObject({ message: expect.stringContaining("stopped reading") });
  },
);
