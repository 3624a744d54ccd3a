import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { brotliDecompressSync } from "node:zlib";
import fc from "fast-check";
import Database from "libsql";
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
    bytes: async () => [...(await files()).map((file) => readFileSync(file, "latin1")), ...bundlesIn(dir)].join(""),
  };
}

/** The text of each bundle, which a search of the file's bytes would miss. */
function bundlesIn(dir: string): string[] {
  const db = new Database(join(dir, "store.db"));
  const rows = db.prepare(`SELECT value FROM records WHERE path LIKE '%"bundles",'`).raw().all() as [string][];
  db.close();
  return rows.map(([value]) => brotliDecompressSync(Buffer.from(JSON.parse(value).data, "base64")).toString());
}

/** Holds the next put into a space of this name until `release` is opened. */
async function holdPut(app: any, name: string) {
  const store = await app.store();
  const [put, reached, release] = [store.put.bind(store), gate(), gate()];
  store.put = async (space: string[], ...rest: unknown[]) => {
    if (space.at(-1) !== name) return put(space, ...rest);
    store.put = put;
    await Promise.all([reached.open(), release]);
    return put(space, ...rest);
  };
  return { store, reached, release };
}

async function talk(app: any, from: number, to: number, options = {}) {
  for (let i = from; i < to; i++) {
    const result = await app.run(prose(`turn-${i}-said`, 300), { conversation: "c", runId: `r${i}`, ...options });
    expect(result).toMatchObject({ ok: true });
  }
}

const promptOf = async (app: any, id: string) =>
  (await app.runs.trace(id)).children.find(({ plugin }: any) => plugin === "llm").input.messages;

test("a long conversation takes little disk, even if its text is random, and each run traces and replays whole", async () => {
  const { app, size } = await open();
  await talk(app, 0, 300);
  const prompt = await promptOf(app, "r150");
  expect(prompt).toHaveLength(301);
  expect(prompt[0]).toEqual({ role: "user", content: prose("turn-0-said", 300) });
  for (const id of ["r0", "r20", "r150", "r205", "r299"]) {
    expect(await app.runs.replay(id)).toEqual((await app.runs.get(id)).result);
  }
  expect(await size()).toBeLessThan(2 ** 19 + 6 * 300 * 900);
});

test("processes that take turns in a conversation read each other's steps, and store little twice", async () => {
  const first = await open();
  const both = [first, await open({}, {}, first.dir)];
  for (let i = 0; i < 100; i++) await talk(both[i % 2]!.app, i, i + 1);
  for (const i of [0, 31, 62, 99]) expect(await promptOf(first.app, `r${i}`)).toHaveLength(2 * i + 1);
  await both[1]!.app.close();
  expect(await first.size()).toBeLessThan(2 ** 19 + 10 * 100 * 900);
});

test("a run that waits while the conversation goes on resumes from its pieces, and keeps the turns since", async () => {
  const toolCalls = [{ id: "1", name: "pay", arguments: "{}" }];
  const model = (request: any) =>
    request.messages.at(-1).content === "pay" ? { text: "", toolCalls } : llm.use(request);
  const plugins = { llm: { use: model }, pay: { use: () => "paid", approval: true } };
  const { app } = await open({ agents: { main: { model: "llm", tools: ["pay"] } } }, plugins);
  await talk(app, 0, 20);
  await app.run("pay", { conversation: "c", runId: "waits" });
  await talk(app, 20, 60);
  expect(await app.runs.approve("waits")).toMatchObject({ ok: true });
  await talk(app, 60, 61);
  expect((await promptOf(app, "r60")).filter(({ role }: any) => role === "user")).toHaveLength(62);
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
  // Node 26.10's JSON.parse can take another escaped key for one that is only a backslash, so there is none such.
  const key = fc.constantFrom('"', "key\\", "__proto__", "a", "");
  const text = fc.constantFrom("", "\ud83d", "\\", '\\"', prose("a", 600), `${prose("b", 3000)}\\`);
  const { json } = fc.letrec<{ json: unknown }>((tie) => ({
    json: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(text, fc.jsonValue({ maxDepth: 0 })),
      fc.array(tie("json"), { maxLength: 12 }),
      fc.dictionary(key, tie("json")),
    ),
  }));
  const rows = Array.from({ length: 30_000 }, (_, id) => ({ id, note: prose(`n${id}`, 130) }));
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

  test("keeps the steps of every other run while runs are deleted between its turns", async () => {
    const { app } = await open({ store: "memory", agents: { main: { model: "llm", memory: { turns: 8 } } } });
    const kept = new Set(Array.from({ length: 150 }, (_, i) => `r${i}`));
    for (let i = 0; i < 150; i++) {
      await talk(app, i, i + 1);
      if (i < 60 || i % 7) continue;
      const id = `r${(i * 37) % (i - 10)}`;
      if (kept.delete(id)) await app.runs.delete(id);
    }
    for (const id of kept) expect((await app.runs.trace(id)).children, id).not.toEqual([]);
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
    const { reached, release } = await holdPut(app, "steps");
    const running = app.run(input, { conversation: "c", runId: "new" });
    await reached;
    await app.runs.delete("old");
    release.open();
    await running;
    expect(await promptOf(app, "new")).toEqual([{ role: "user", content: input }]);
  });

  test("does not come back in a bundle that is written while its run is deleted", async () => {
    const { app, bytes } = await open({ agents: { main: { model: "llm", memory: { turns: 8 } } } });
    const { reached, release } = await holdPut(app, "bundles");
    const talking = talk(app, 0, 25);
    await reached;
    for (let i = 0; i < 10; i++) await app.runs.delete(`r${i}`);
    release.open();
    await talking;
    for (let i = 10; i < 25; i++) expect(await promptOf(app, `r${i}`)).toHaveLength(17);
    const left = await bytes();
    expect([left.includes("turn-1-said"), left.includes("turn-2-said")]).toEqual([false, true]);
  });

  test("is written again when a forgotten conversation says the same once more", async () => {
    const { app } = await open();
    for (let round = 0; round < 2; round++) {
      await talk(app, 0, 30);
      expect(await promptOf(app, "r29")).toHaveLength(59);
      await app.forget({ conversation: "c" });
    }
  });
});
