import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { forward, gate, project, start, startProject, until } from "../support.js";

const recorded = (config: object) => start({ record: true, ...config });
const idOf = (result: any, kind = "questions"): string => result.details[kind][0].id;

const ASKER = `export default async (input, ctx) => {
  const amount = await ctx.question({ text: "How much?", schema: { type: "number", maximum: 100 } });
  await ctx.sleep("50ms");
  const again = await ctx.question({ text: "How much?", to: "staff" });
  return [input, amount, again];
};`;

test.each(["inline", "thread", "process", "wasm"])("a plugin asks, sleeps and asks again: %s", async (isolation) => {
  const app = await startProject({
    "conclave.yaml": `store: sqlite\nagents:\n  main: { use: ./ask.mjs, isolation: ${isolation} }`,
    "ask.mjs": ASKER,
  });
  const paused = await app.run("x", { runId: "r" });
  expect(paused).toMatchObject({ error: { code: "PAUSED" }, details: { questions: [{ text: "How much?" }] } });
  await expect(app.runs.answer(idOf(paused), 400)).rejects.toThrow("the answer does not fit: must be <= 100");
  expect(await app.runs.answer(idOf(paused), 40)).toMatchObject({ details: { timers: [{ plugin: "main" }] } });
  app.runs.startWaking();
  await until(async () => (await app.runs.waits({ to: "staff" })).total);
  expect(await app.runs.answer("r", "ten")).toMatchObject({ output: ["x", 40, "ten"] });
  expect(await app.runs.waits({ kind: "timer" })).toEqual({ waits: [], total: 0 });
});

describe("a question", () => {
  const ask = (options: object) => (_: unknown, ctx: any) => ctx.question({ text: "Which?", ...options });

  test("repeats no effect that came before it, and replays with its answer", async () => {
    let paid = 0;
    const app = await recorded({
      plugins: { pay: () => ++paid, ask: ask({ schema: z.object({ id: z.string() }) }) },
      agents: { main: { mode: "pipeline", stages: ["pay", "ask"] } },
    });
    await app.run(null, { runId: "r" });
    await expect(app.runs.answer("r", {})).rejects.toThrow("must have required property 'id'");
    expect(await app.runs.answer("r", { id: "a" })).toMatchObject({ output: { id: "a" } });
    expect(await app.runs.replay("r")).toMatchObject({ output: { id: "a" } });
    expect(paid).toBe(1);
  });

  test("takes one of two answers, and tells the other who was first", async () => {
    const app = await recorded({ agents: { main: ask({}) } });
    const id = idOf(await app.run(null));
    const ends = await Promise.allSettled(["ana", "ben"].map((by) => app.runs.answer(id, by, { by })));
    expect(ends).toMatchObject([
      { value: { output: "ana" } },
      { reason: { code: "CONFLICT", message: expect.stringContaining("answered by ana") } },
    ]);
  });

  test.each([null, false, 0, ""])("may be answered with %j", async (value) => {
    const app = await recorded({ agents: { main: ask({}) } });
    expect(await app.runs.answer(idOf(await app.run(null)), value)).toMatchObject({ ok: true, output: value });
  });

  test("throws TIMEOUT when nobody answers in time", async () => {
    const main = (input: unknown, ctx: any) => ask({ timeout: 30 })(input, ctx).catch((error: any) => error.code);
    const app = await recorded({ agents: { main } });
    const paused = await app.run(null, { runId: "r" });
    expect(paused).toMatchObject({ error: { code: "PAUSED" } });
    app.runs.startWaking();
    expect(await until(async () => ((await app.runs.get("r")).result as any).output)).toBe("TIMEOUT");
    await expect(app.runs.answer(idOf(paused), "late")).rejects.toThrow("expired");
  });

  test("is asked together with others of its call", async () => {
    const main = (_: unknown, ctx: any) => Promise.all(["a", "b"].map((text) => ctx.question({ text })));
    const app = await recorded({ agents: { main } });
    const { questions } = (await app.run(null)).details as any;
    const answer = (text: string) => app.runs.answer(questions.find((each: any) => each.text === text).id, text);
    expect(await answer("b")).toMatchObject({ details: { questions: [{ text: "a" }] } });
    expect(await answer("a")).toMatchObject({ output: ["a", "b"] });
  });

  test.each([
    [{ text: " " }, "needs text"],
    [{ to: "boss" }, '"user" or "staff"'],
    [{ timeout: "soon" }, "not a length of time"],
    [{ schema: { type: "nothing" } }, "not a JSON Schema"],
  ])("is refused with %j", async (options, message) => {
    const app = await recorded({ agents: { main: ask(options) } });
    const error = { code: "INVALID_INPUT", message: expect.stringContaining(message) };
    expect(await app.run(null)).toMatchObject({ error });
  });

  test("says what to set in a run that is not recorded", async () => {
    const app = await start({ agents: { main: ask({}) } });
    expect(await app.run(null)).toMatchObject({ error: { message: expect.stringContaining("store: sqlite") } });
  });
});

describe("a sleep", () => {
  test("lasts for months, and a resume does not cut it short", async () => {
    const app = await recorded({ agents: { main: (_: unknown, ctx: any) => ctx.sleep("90d") } });
    const [timer] = (await app.run(null, { runId: "r" })).details.timers as any[];
    expect(timer.dueAt - timer.createdAt).toBe(90 * 864e5);
    expect(await app.runs.resume("r")).toMatchObject({ details: { timers: [timer] } });
  });

  test("whose time has passed does not pause", async () => {
    const app = await recorded({ agents: { main: (_: unknown, ctx: any) => ctx.sleep(-5).then(() => "now") } });
    expect(await app.run(null)).toMatchObject({ output: "now" });
  });

  test("is woken once by two processes, and not at all if it was cancelled", async () => {
    const woken: string[] = [];
    const main = (_: unknown, ctx: any) => ctx.sleep(200).then(() => woken.push(ctx.runId));
    const config = { store: { use: "sqlite", config: { path: join(project(), "db") } }, agents: { main } };
    const [a, b] = [await start(config), await start(config)];
    const ids = ["1", "2", "3", "4", "5"];
    for (const runId of ["cancelled", ...ids]) await a.run(null, { runId });
    await a.runs.cancel("cancelled");
    for (const app of [a, b]) app.runs.startWaking();
    await until(() => woken.length >= ids.length);
    await Promise.all([a.close(), b.close()]);
    expect(woken.sort()).toEqual(ids);
  });
});

describe("an approval", () => {
  const pay = { input: z.object({ amount: z.number().max(500) }), execute: ({ amount }: any) => `paid ${amount}` };
  const shop = (approval: unknown, more = {}) =>
    recorded({ plugins: { pay: { use: pay, approval }, ...more }, agents: { main: forward("pay") } });

  test("is announced, edited, checked again and kept with who decided and why", async () => {
    const heard = gate<unknown>();
    const app = await shop(true, { tell: { use: { setup: (ctx: any) => ctx.on("wait.created", heard.open) } } });
    await app.run({ amount: 400 }, { runId: "r", user: "u", conversation: "c" });
    const asked = { kind: "approval", agent: "main", user: "u", conversation: "c", input: { amount: 400 } };
    expect(await heard).toMatchObject({ ...asked, createdAt: expect.any(Number) });
    await expect(app.runs.approve("r", { input: { amount: 900 } })).rejects.toThrow("must be <= 500");
    const decision = { by: "ana", reason: "one item", input: { amount: 40 } };
    expect(await app.runs.approve("r", decision)).toMatchObject({ output: "paid 40" });
    const waits = [{ ...asked, decision: { ...decision, outcome: "approved" } }];
    expect(await app.runs.decisions()).toMatchObject({ waits, total: 1 });
    expect(await app.runs.trace("r")).toMatchObject({ children: [{ input: { amount: 40 }, waits }] });
    await expect(app.runs.approve("r", { reject: true })).rejects.toThrow(/approved with an edit by ana .*one item/);
  });

  test.each([
    [{ amount: 100 }, undefined],
    [{ amount: 101 }, "PAUSED"],
    [{ amount: "lots" }, "PAUSED"],
    [{ amount: "1.500" }, "PAUSED"],
    [{ amuont: 5 }, "PAUSED"],
  ])("with a condition, for %j: %s", async (input, code) => {
    const app = await shop({ when: { amount: { gt: 100 } } });
    expect(((await app.run(input)) as any).error?.code).toBe(code);
  });

  test("is not escaped through a field named input", async () => {
    const app = await shop({ when: { "input.amount": { gt: 100 } } });
    expect(await app.run({ amount: 400, input: { amount: 1 } })).toMatchObject({ error: { code: "PAUSED" } });
  });

  test("with a faulty condition stops the start", async () => {
    await expect(shop({ when: { amount: { over: 100 } } })).rejects.toThrow("must be one of eq");
  });

  test("of a stage has a condition too, and expires as a rejection", async () => {
    const approval = { when: { "input.amount": { gt: 100 } }, expires: "20ms" };
    const app = await recorded({
      plugins: { pay: { use: pay } },
      agents: { main: { mode: "pipeline", stages: [{ agent: "pay", approval }] } },
    });
    expect(await app.run({ amount: 5 })).toMatchObject({ output: "paid 5" });
    await app.run({ amount: 200 }, { runId: "r" });
    app.runs.startWaking();
    await until(async () => (await app.runs.get("r")).status === "failed");
    expect((await app.runs.get("r")).result).toMatchObject({ error: { code: "REJECTED" } });
    expect(await app.runs.decisions()).toMatchObject({ waits: [{ decision: { outcome: "expired" } }] });
  });

  test("is listed oldest first, in pages, with a count that follows cancelling, resuming and forgetting", async () => {
    const app = await shop(true);
    for (const runId of ["a", "b", "c"]) await app.run({ amount: 1 }, { runId, user: runId });
    const first = await app.runs.waits({ limit: 2 });
    expect(first).toMatchObject({ waits: [{ runId: "a" }, { runId: "b" }], total: 3 });
    await app.runs.approve("a");
    expect(await app.runs.waits({ after: first.next })).toMatchObject({ waits: [{ runId: "c" }], total: 2 });
    await app.runs.cancel("b");
    expect(await app.runs.waits({ user: "b" })).toMatchObject({ total: 0 });
    await app.runs.resume("b");
    expect(await app.runs.waits()).toMatchObject({ waits: [{ runId: "b" }, { runId: "c" }] });
    for (const user of ["a", "b", "c"]) await app.forget({ user });
    const store = await app.store();
    expect([await store.list(["waits", "pending"]), await store.list(["waits", "decided"])]).toEqual([[], []]);
  });
});
