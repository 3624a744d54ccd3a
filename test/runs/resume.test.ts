import { expect, test } from "vitest";
import { until } from "../support.js";
import { counted } from "./counted.js";

const failsFirst =
  (times = 1) =>
  (input: unknown) =>
    times-- > 0 ? Promise.reject(new Error("flaky")) : input;

test("a run id that has run gives the same Result, and is refused for another request", async () => {
  const app = await counted({ main: () => Math.random() });
  const first = await app.run(1, { runId: "r" });
  expect([await app.run(1, { runId: "r" }), app.calls]).toEqual([first, ["main"]]);
  expect(await app.run(2, { runId: "r" })).toMatchObject({ error: { code: "CONFLICT" } });
});

test("resuming a failed run tries only what failed, under the same idempotency key, with usage and state kept", async () => {
  const keys: string[] = [];
  const flaky = failsFirst();
  const app = await counted({
    main: { mode: "pipeline", stages: ["first", "second"] },
    first: (_: unknown, ctx: any) => ctx.addUsage({ inputTokens: 7 }) ?? ctx.state.set("k", 1),
    second: (_: unknown, ctx: any) => keys.push(ctx.idempotencyKey) && flaky(ctx.state.shared()),
  });
  expect((await app.run(1, { runId: "r" })).ok).toBe(false);
  expect(await app.runs.resume("r")).toMatchObject({ output: { first: { k: 1 } }, usage: { inputTokens: 7 } });
  expect([app.calls, new Set(keys).size]).toEqual([["first", "second", "second"], 1]);
});

test("a step that succeeded on its second try, or was fallen back from, is not tried again", async () => {
  const main = async (_: unknown, ctx: any) => [
    await ctx.request("flaky", 1).catch(() => ctx.request("flaky", 1)),
    await ctx.request("down", 2).catch(() => ctx.request("spare")),
    await ctx.request("spare", null, { approval: true }),
  ];
  const app = await counted({ main, flaky: failsFirst(), down: failsFirst(), spare: () => "spare" });
  await app.run(1, { runId: "r" });
  app.calls.length = 0;
  expect([await app.runs.approve("r"), app.calls]).toMatchObject([
    { output: [1, "spare", "spare"] },
    ["main", "spare"],
  ]);
});

test("a step records only the state that it wrote", async () => {
  const main = async (_: unknown, ctx: any) => {
    for (const key of ["a", "__proto__", "c"]) await ctx.request("note", key);
    return ctx.state.shared();
  };
  const app = await counted({ main, note: (key: string, ctx: any) => ctx.state.set(key, 1) });
  expect(JSON.stringify(await app.request("main", 1, { runId: "r" }))).toBe('{"note":{"a":1,"__proto__":1,"c":1}}');
  const steps = await (await app.store()).list(["run", "r", "steps"]);
  expect((steps.at(-1) as any).value.state).toEqual({ note: { c: 1 } });
});

test("the same call made twice is two steps", async () => {
  let n = 0;
  const main = async (_: unknown, ctx: any) => [
    await ctx.request("next"),
    await ctx.request("next"),
    await ctx.request("gated"),
  ];
  const app = await counted({ main, next: () => ++n, gated: { use: () => n, approval: true } });
  await app.run(1, { runId: "r" });
  expect(await app.runs.approve("r")).toMatchObject({ output: [1, 2, 2] });
});

test("parallel approvals have their own ids, and each is decided once", async () => {
  const stages = [
    { id: "x", agent: "pay", needs: [], approval: true },
    { id: "y", agent: "pay", needs: [], approval: true },
    { agent: "end", needs: ["x", "y"] },
  ];
  const app = await counted({ main: { mode: "pipeline", stages }, pay: () => "paid", end: (all: unknown) => all });
  await app.run(1, { runId: "r" });
  expect((await app.runs.list({ status: "paused" })).runs).toMatchObject([{ id: "r" }]);
  const [x, y] = await app.runs.approvals("r");
  await expect(app.runs.approve("r")).rejects.toThrow(/several approvals/);
  expect(await app.runs.approve(x!.id)).toMatchObject({
    error: { code: "PAUSED" },
    details: { approvals: [{ id: y!.id }] },
  });
  await expect(app.runs.approve(x!.id, { reject: true })).rejects.toThrow(/already been decided/);
  expect(await app.runs.approve(y!.id, { reject: true, reason: "too much" })).toMatchObject({
    error: { code: "REJECTED", message: expect.stringContaining("too much") },
  });
  expect([app.calls, (await app.runs.list({ status: "paused" })).runs]).toEqual([["pay"], []]);
});

test("a plugin that swallows the pause cannot finish the run, and an unrecorded run cannot skip the approval", async () => {
  const app = await counted({
    main: (_: unknown, ctx: any) => ctx.request("pay").catch(() => "done"),
    pay: { use: () => "paid", approval: true },
  });
  expect(await app.run(1)).toMatchObject({ error: { code: "PAUSED" } });
  expect(await app.run(1, { agent: "pay", record: false })).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
});

test("a notify cannot wait for approval, and says so", async () => {
  const app = await counted({
    main: (_: unknown, ctx: any) => ctx.notify("pay"),
    pay: { use: () => 1, approval: true },
  });
  await app.run(1);
  await until(() => app.logs.some(({ msg }) => msg.includes("a notify or an event cannot wait")));
});

test("a replay calls no tool, and says when the record has no reply", async () => {
  const app = await counted({
    main: { mode: "pipeline", stages: ["dice"] },
    dice: () => Math.random(),
    other: () => 1,
  });
  const result = await app.run(1, { runId: "r" });
  expect([await app.runs.replay("r"), app.calls]).toEqual([result, ["dice"]]);
  await app.configure("main", { stages: ["other"] });
  expect(await app.runs.replay("r")).toMatchObject({
    error: { message: expect.stringContaining('no recorded reply from "other"') },
  });
});
