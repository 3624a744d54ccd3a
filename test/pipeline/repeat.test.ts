import { expect, test } from "vitest";
import { start, until } from "../support.js";

const pipeline = (stages: unknown[], plugins: object, agents = {}) =>
  start({ store: "memory", record: true, plugins, agents: { main: { mode: "pipeline", stages }, ...agents } });
const add = (n: number) => n + 1;

test("each pass gets the last one's output, until the condition holds", async () => {
  const stage = { agent: "add", input: "{{ input.from }}", repeat: { until: { add: "{{ input.to }}" }, max: 3 } };
  const app = await pipeline([stage], { add });
  expect(await app.run({ from: 5, to: 8 })).toMatchObject({
    output: 8,
    details: { reachedMax: 0, repeats: [{ step: "add", passes: 3, reachedMax: false }] },
  });
  expect(await app.run({ from: 5, to: 6 })).toMatchObject({ output: 6 });
});

test("reaching max is in the details and the log, and every item has its own loop", async () => {
  const app = await pipeline([{ agent: "add", each: true, repeat: { until: { add: { gte: 3 } }, max: 2 } }], { add });
  const { output, details } = (await app.run([2, -9, 1])) as any;
  expect([output, details.reachedMax]).toEqual([[3, -7, 3], 1]);
  expect(details.repeats).toContainEqual({ step: "add[1]", passes: 2, reachedMax: true });
  expect(app.logs.filter(({ msg }) => msg.includes("did not hold after 2 passes"))).toHaveLength(1);
});

test("a resume goes on at its pass of a nested pipeline, even when the passes have the same input", async () => {
  const keys: string[] = [];
  let checks = 0;
  const write = (text: string, ctx: any) => keys.push(ctx.idempotencyKey) && text;
  const check = (text: string) => (++checks === 2 ? Promise.reject(new Error("down")) : text);
  const revise = { mode: "pipeline", stages: ["write", "check"] };
  const app = await pipeline([{ agent: "revise", repeat: { max: 3 } }], { write, check }, { revise });
  expect(await app.run("draft", { runId: "r" })).toMatchObject({ ok: false });
  expect(await app.runs.resume("r")).toMatchObject({ output: "draft", details: { reachedMax: 0 } });
  expect([keys.length, new Set(keys).size, checks]).toEqual([3, 3, 4]);
  expect(JSON.stringify(await app.runs.trace("r"))).toMatch(/\(pass 1\).*\(pass 2\).*\(pass 3\)/);
});

test("every pass needs its own approval", async () => {
  const app = await pipeline([{ agent: "add", approval: true, repeat: { max: 2 } }], { add });
  await app.run(0, { runId: "r" });
  expect(await app.runs.approve("r")).toMatchObject({ details: { approvals: [{ input: 1 }] } });
  expect(await app.runs.approve("r")).toMatchObject({ output: 2 });
});

test("with details, the next pass gets the output alone", async () => {
  const app = await pipeline([{ agent: "add", details: true, repeat: { until: { "add.output": 2 }, max: 9 } }], {
    add,
  });
  expect(await app.run(0)).toMatchObject({ output: { output: 2 } });
});

test.each([
  [{ until: "add" }, /repeat\.max/],
  [{ until: "ad.passed", max: 2 }, /no stage "ad"/],
])("the repeat %j stops the start", async (repeat, message) => {
  await expect(pipeline([{ agent: "add", repeat }], { add })).rejects.toThrow(message);
});

test("a delay holds up only its own branch, and a skipped stage does not wait", async () => {
  const seen: string[] = [];
  const stages = [
    { id: "late", agent: "note", input: "late", delay: "90d" },
    { id: "never", agent: "note", needs: [], when: false, delay: "1d" },
    { id: "soon", agent: "note", needs: [], input: "soon", delay: "300ms" },
    { id: "now", agent: "note", needs: [], input: "now" },
  ];
  const app = await pipeline(stages, { note: (text: string) => seen.push(text) });
  const { details } = (await app.run(null, { runId: "r" })) as any;
  const late = details.timers.find(({ label }) => label === "late");
  expect([details.timers.length, late.dueAt - late.createdAt, seen]).toEqual([2, 90 * 864e5, ["now"]]);
  app.runs.startWaking();
  await until(() => seen.length > 1);
  expect(seen).toEqual(["now", "soon"]);
});

test("a loop sleeps between its passes, and makes none twice", async () => {
  let calls = 0;
  const app = await pipeline([{ agent: "count", repeat: { max: 3, delay: "100ms" } }], { count: () => ++calls });
  expect(await app.run(null, { runId: "r" })).toMatchObject({ error: { code: "PAUSED" } });
  app.runs.startWaking();
  await until(async () => (await app.runs.get("r")).status === "done");
  expect([calls, (await app.runs.waitsOf("r")).length]).toEqual([3, 2]);
});
