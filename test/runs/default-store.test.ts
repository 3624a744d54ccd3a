import { scriptedModel } from "conclave-agents/testing";
import { expect, test } from "vitest";
import { project, start } from "../support.js";

const pay = () => "paid";
const ASKS = `import { z } from "zod";
  export default {
    config: (scope) => (scope.requireRecording(), z.object({})),
    execute: (input, ctx) => ctx.request("pay", input, { approval: true }),
  };`;
const open = (config: object, dir = project()) => start(config, { dir, defaultStore: undefined });
const storeOf = (app: Awaited<ReturnType<typeof open>>) => app.plugin("store")?.use;

test.each([
  ["an entry", { use: pay, approval: true }],
  ["a stage", { mode: "pipeline", stages: [{ agent: "pay", approval: true }] }],
  ["a tool", { model: "llm", tools: [{ name: "pay", approval: true }] }],
  ["a plugin", { use: "./asks.mjs", permissions: { call: ["pay"] } }],
])("a run that %s pauses is still waiting after a restart", async (_, main) => {
  const dir = project({ "asks.mjs": ASKS });
  const config = { plugins: { pay, llm: scriptedModel([{ toolCalls: [{ name: "pay" }] }]) }, agents: { main } };
  const first = await open(config, dir);
  expect(await first.run("refund", { runId: "r" })).toMatchObject({ error: { code: "PAUSED" } });
  await first.close();
  expect((await (await open(config, dir)).runs.list()).runs).toMatchObject([{ id: "r", status: "paused" }]);
});

test("the store is memory if nothing can pause, or if the config says so", async () => {
  expect(storeOf(await open({ plugins: { pay } }))).toBe("memory");
  expect(storeOf(await open({ store: "memory", plugins: { pay: { use: pay, approval: true } } }))).toBe("memory");
});

test("the first approval brings a lasting store, which stays when the last one goes", async () => {
  const app = await open({ plugins: { other: pay } });
  await app.add("main", { use: pay, approval: true });
  await app.run("refund", { runId: "r" });
  await app.remove("main");
  expect(storeOf(app)).toBe("sqlite");
  expect((await app.runs.list()).runs).toMatchObject([{ id: "r", status: "paused" }]);
});

test("the first approval is refused if it would drop what is in memory", async () => {
  const app = await open({ plugins: { main: pay } });
  await (await app.store()).put(["notes"], "k", 1);
  await expect(app.configure("main", { approval: true })).rejects.toThrow("start with store: sqlite");
  expect(await (await app.store()).get(["notes"], "k")).toMatchObject({ value: 1 });
});
