import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { gate, project, start, until } from "../support.js";

/** Text that differs for each seed. */
const prose = (seed: string, length: number) =>
  `${seed} ${createHash("shake256", { outputLength: length }).update(seed).digest("base64url")}`.slice(0, length);

const llm = { use: ({ messages }: any) => ({ text: prose(`re ${messages.at(-1).content.slice(0, 20)}`, 600) }) };

async function open(config: object = {}, plugins: object = {}, dir = project()) {
  const db = { use: "sqlite", config: { path: join(dir, "store.db") } };
  const agents = { main: { model: "llm" } };
  const app = await start({ store: db, record: true, plugins: { llm, ...plugins }, agents, ...config });
  const files = async () => {
    await app.close();
    return readdirSync(dir).map((name) => join(dir, name));
  };
  return {
    app,
    dir,
    size: async () => (await files()).reduce((sum, file) => sum + statSync(file).size, 0),
    bytes: async () => (await files()).map((file) => readFileSync(file, "latin1")).join(""),
  };
}

async function talk(app: any, from: number, to: number, options = {}) {
  for (let i = from; i < to; i++) {
    const result = await app.run(prose(`turn-${i}-said`, 300), { conversation: "c", runId: `r${i}`, ...options });
    expect(result).toMatchObject({ ok: true });
  }
}

const promptOf = async (app: any, id: string) =>
  (await app.runs.trace(id)).children.find(({ plugin }: any) => plugin === "llm").input.messages;

test("a long conversation takes about ten times its text on disk, and each run still traces and replays whole", async () => {
  const { app, size } = await open();
  await talk(app, 0, 300);
  const prompt = await promptOf(app, "r150");
  expect(prompt).toHaveLength(301);
  expect(prompt[0]).toEqual({ role: "user", content: prose("turn-0-said", 300) });
  expect(await app.runs.replay("r299")).toEqual((await app.runs.get("r299")).result);
  const ratio = (await size()) / (300 * 900);
  expect(ratio).toBeLessThan(11);
});

test("a 1 MB input that passes through five steps is stored once for them all", async () => {
  const stages = [1, 2, 3, 4, 5].map((n) => ({ id: `s${n}`, agent: "pass" }));
  const { app, size } = await open(
    { agents: { main: { mode: "pipeline", stages } } },
    { pass: { use: (x: any) => x } },
  );
  const input = { document: prose("large", 1e6) };
  const { runId } = await app.run(input);
  expect((await app.runs.trace(runId)).children.map((step) => step.output)).toEqual(Array(5).fill(input));
  // The record has it as the input and as the result.
  expect(await size()).toBeLessThan(3.3e6);
});

test("any JSON comes back from the record as it went in", async () => {
  const main = { use: (input: unknown, ctx: any) => ctx.request("pass", input).then(() => null) };
  const { app } = await open({ agents: { main } }, { pass: { use: (x: any) => x } });
  const key = fc.constantFrom("#", "*", "##", "#*", "__proto__", "a", "");
  const text = fc.constantFrom("", "\ud83d", prose("a", 200), prose("b", 2000));
  const { json } = fc.letrec<{ json: unknown }>((tie) => ({
    json: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(text, fc.jsonValue({ maxDepth: 0 })),
      fc.array(tie("json"), { maxLength: 12 }),
      fc.dictionary(key, tie("json")),
    ),
  }));
  const rows = Array.from({ length: 30_000 }, (_, id) => ({ "#": id, note: prose(`n${id}`, 130) }));
  for (const [i, value] of [...fc.sample(json, { seed: 1, numRuns: 100 }), rows].entries()) {
    const input = JSON.stringify([value, prose("padding", 20_000)]);
    const { runId } = await app.run(JSON.parse(input), { conversation: i % 2 ? undefined : "c" });
    const [step] = (await app.runs.trace(runId)).children;
    expect(JSON.stringify([step!.input, step!.output]) === `[${input},${input}]`).toBe(true);
  }
});

test("a paused run goes on from packed steps in a later process", async () => {
  const input = { document: prose("large", 50_000) };
  let reads = 0;
  const plugins = { read: { use: (x: unknown) => ++reads && x }, send: { use: (x: unknown) => x, approval: true } };
  const agents = { main: { mode: "pipeline", stages: ["read", "send"] } };
  const first = await open({ agents }, plugins);
  const { runId } = await first.app.run(input);
  await first.app.close();
  const { app } = await open({ agents }, plugins, first.dir);
  expect([await app.runs.approve(runId), reads]).toMatchObject([{ output: input }, 1]);
});

describe("what the runs of a conversation share", () => {
  test("outlives the run that wrote it, and goes with the last run that has it", async () => {
    const { app, bytes } = await open({ agents: { main: { model: "llm", memory: { turns: 8 } } } });
    await talk(app, 0, 30);
    const before = await promptOf(app, "r20");
    for (let i = 0; i < 20; i++) await app.runs.delete(`r${i}`);
    expect(await promptOf(app, "r20")).toEqual(before);
    const left = await bytes();
    expect([left.includes("turn-11-said"), left.includes("turn-12-said")]).toEqual([false, true]);
  });

  test.each([{ user: "ann" }, { conversation: "c" }])("is gone once %j is forgotten", async (subject) => {
    const { app, bytes } = await open();
    await talk(app, 0, 120, { user: "ann" });
    await talk(app, 200, 210, { user: "bob", conversation: "user" in subject ? "c" : "d" });
    await app.forget(subject);
    expect(await promptOf(app, "r209")).toHaveLength(19);
    expect(await bytes()).not.toMatch(/turn-1?\d?\d-said/);
  });

  test("is deleted by retention", async () => {
    const agents = { main: { model: "llm", memory: false } };
    const first = await open({ agents });
    await first.app.run(prose("expired-text", 50_000), { conversation: "c", runId: "old" });
    await first.app.close();
    const { app, bytes } = await open({ agents, retention: 1 }, {}, first.dir);
    await app.run("hello", { conversation: "c" });
    await until(async () => (await app.runs.list()).runs.every(({ id }) => id !== "old"));
    expect(await bytes()).not.toContain("expired-text");
  });

  test("is masked", async () => {
    const leak = {
      use: (_: unknown, ctx: any) =>
        ctx.request("llm", { messages: [{ content: `${prose("x", 9000)} ann@example.com` }] }),
    };
    const { app, bytes } = await open({ middleware: ["hide"], agents: { main: leak } }, { hide: { use: "redact" } });
    await app.run("hi", { conversation: "c", runId: "r" });
    expect((await promptOf(app, "r"))[0].content).toContain(prose("x", 100));
    expect(await bytes()).not.toContain("ann@example.com");
  });

  test("is kept for a step that is written while the only other run is deleted", async () => {
    const { app } = await open({ store: "memory", agents: { main: { model: "llm", memory: false } } });
    const input = prose("same", 9000);
    await app.run(input, { conversation: "c", runId: "old" });
    const store = await app.store();
    const [put, reached, release] = [store.put.bind(store), gate(), gate()];
    store.put = async (space, ...rest) => {
      if (space.at(-1) === "steps") await Promise.all([reached.open(), release]);
      return put(space, ...rest);
    };
    const running = app.run(input, { conversation: "c", runId: "new" });
    await reached;
    await app.runs.delete("old");
    release.open();
    await running;
    expect(await promptOf(app, "new")).toEqual([{ role: "user", content: input }]);
  });
});
