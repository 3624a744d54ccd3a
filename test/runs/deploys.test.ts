import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";
import { describe, expect, test } from "vitest";
import { gate, project, start, until, writeFiles } from "../support.js";

/** A project, and the records that release 0.1.0 wrote when it paused the run "r" there. */
const released = JSON.parse(readFileSync(new URL("paused-format-1.json", import.meta.url), "utf8"));
const FILES: Record<string, string> = released.files;
const EXAMPLES = FILES["examples.csv"]!;

async function paused(isOld: boolean) {
  const root = project();
  let dir = join(root, "first");
  writeFiles(dir, FILES);
  const open = () => start(join(dir, "conclave.yaml"));
  const app = await open();
  if (!isOld) await app.run("please refund my order", { runId: "r" });
  else for (const [space, key, value] of released.records) await (await app.store()).put(space, key, value);
  await app.close();
  const deploy = (files: Record<string, string>) => {
    renameSync(dir, join(root, "second"));
    dir = join(root, "second");
    writeFiles(dir, files);
    return open();
  };
  return { deploy };
}

describe.each([
  ["this release", false],
  ["0.1.0", true],
])("a run paused by %s", (_, isOld) => {
  test.each([
    ["the project has moved", {}],
    ["an example is added", { "examples.csv": `${EXAMPLES}where is my parcel,other\n` }],
    ["a finished stage has a new comment", { "quote.mjs": `${FILES["quote.mjs"]}// In euros.\n` }],
  ])("is approved after %s", async (_, files) => {
    const app = await (await paused(isOld)).deploy(files);
    expect(await app.runs.approve("r")).toMatchObject({ output: "paid 40" });
  });

  test("is rejected whatever has changed", async () => {
    const app = await (await paused(isOld)).deploy({ "pay.mjs": "export default () => 'paid double'" });
    expect(await app.runs.approve("r", { reject: true })).toMatchObject({ error: { code: "REJECTED" } });
    expect(await app.runs.get("r")).toMatchObject({ status: "failed" });
  });

  test("makes the approved call or fails, when its example is relabelled", async () => {
    const examples = "text,label\nplease refund my order,other\nwhat time is it,refunds\n";
    const app = await (await paused(isOld)).deploy({ "examples.csv": examples });
    // The old record does not hold the route.
    const outcome = isOld ? { error: { message: expect.stringContaining("was not made") } } : { output: "paid 40" };
    expect(await app.runs.approve("r", { force: true })).toMatchObject(outcome);
  });
});

describe("after an edit that changes a paused run's path", () => {
  async function edited() {
    const calls: string[] = [];
    const use = (input: any, { name }: any) => calls.push(`${name} ${input}`) && input;
    const stages = ["reserve", { agent: "pay", approval: true }];
    const app = await start({
      plugins: { reserve: use, pay: use, double: (n: number) => 2 * n },
      agents: { main: { mode: "pipeline", stages } },
    });
    await app.run(1, { runId: "r" });
    await app.configure("main", { stages: ["double", "reserve", "pay"] });
    return { app, calls, stages };
  }

  test("nothing new runs, and the approval holds once the edit is undone", async () => {
    const { app, calls, stages } = await edited();
    expect(await app.runs.approve("r")).toMatchObject({ error: { message: expect.stringContaining("has changed") } });
    await app.configure("main", { stages });
    expect([await app.runs.resume("r"), calls]).toMatchObject([{ output: 1 }, ["reserve 1", "pay 1"]]);
  });

  test("a rejection ends the run", async () => {
    const { app, calls } = await edited();
    expect(await app.runs.approve("r", { reject: true })).toMatchObject({ error: { code: "REJECTED" } });
    expect(calls).toEqual(["reserve 1"]);
  });
});

test("a model's decision stands after its instructions change", async () => {
  let amount = 40;
  const model = ({ messages }: any) => {
    const last = messages.at(-1);
    if (last.role === "tool") return { text: `${messages[0].content} ${last.content}` };
    return { toolCalls: [{ id: "1", name: "pay", arguments: JSON.stringify({ amount: amount++ }) }] };
  };
  const app = await start({
    plugins: { model, pay: { use: (input: any) => `paid ${input.amount}`, approval: true } },
    agents: { main: { model: "model", instructions: "old", tools: ["pay"] } },
  });
  await app.run("refund me", { runId: "r" });
  await app.configure("main", { instructions: "new" });
  expect(await app.runs.approve("r")).toMatchObject({ output: "new paid 40" });
});

test.each(["inline", "process"])("ctx.decide keeps a choice across a pause, %s", async (isolation) => {
  const dir = project({
    "main.mjs": `export default async (_, ctx) => ctx.request("pay", await ctx.decide("amount", () => Math.random()))`,
  });
  const main = { use: "./main.mjs", isolation, permissions: { call: ["pay"] } };
  const app = await start({ plugins: { pay: { use: (n: number) => n, approval: true } }, agents: { main } }, { dir });
  const { details } = await app.run(null, { runId: "r" });
  expect(await app.runs.approve("r")).toMatchObject({ output: (details as any).approvals[0].input });
});

test("a run whose time runs out on a locked store says so at once, and never begins", async () => {
  const dir = project();
  let calls = 0;
  const store = { use: "sqlite", config: { path: "runs.db" } };
  const app = await start({ store, agents: { main: () => ++calls } }, { dir });
  await app.run(1);
  const other = new Database(join(dir, "runs.db"));
  other.exec("BEGIN IMMEDIATE");
  expect(await app.run(2, { runId: "r", timeout: 100 })).toMatchObject({ error: { code: "TIMEOUT" } });
  other.exec("ROLLBACK");
  other.close();
  await until(async () => (await app.runs.get("r")).status === "failed");
  expect(calls).toBe(1);
});

test("a former owner's delayed write does not replace the new owner's step", async () => {
  const dir = project();
  const [held, release] = [gate(), gate()];
  const config = (name: string) => ({
    store: { use: "sqlite", config: { path: "runs.db" } },
    plugins: { who: { use: (_: any, ctx: any) => ctx.dir && names.shift(), description: name } },
    agents: { main: { mode: "pipeline", stages: ["who"] } },
  });
  const names = ["former", "new"];
  const [former, next] = [await start(config("a"), { dir }), await start(config("b"), { dir })];
  const store: any = await former.store();
  const put = store.put.bind(store);
  store.put = async (space: string[], ...rest: any[]) => {
    if (space.at(-1) === "steps") await Promise.all([held.open(), release]);
    return put(space, ...rest);
  };
  const stalled = former.run(1, { runId: "r" });
  await held;
  await (await next.store()).delete(["owners"], (await next.runs.get("r")).owner!);
  expect(await next.runs.resume("r")).toMatchObject({ output: "new" });
  release.open();
  expect((await stalled).ok).toBe(false);
  expect((await next.runs.trace("r")).children).toMatchObject([{ output: "new" }]);
});

describe("when only code, and no config, leads to the waiting plugin", () => {
  const files = {
    "conclave.yaml": `
      plugins:
        pay: { use: ./pay.mjs, approval: { when: { amount: { gt: 20 } } } }
        quote: { use: ./quote.mjs, permissions: { call: [pay] } }
      agents:
        main: { use: ./main.mjs, permissions: { call: [quote] } }`,
    "main.mjs": "export default (input, ctx) => ctx.request('quote', input)",
    "quote.mjs": "export default (_, ctx) => ctx.request('pay', { amount: 40 })",
    "pay.mjs": "export default ({ amount }) => 'paid ' + amount",
  };

  async function reloadedWith(edits: Record<string, string>) {
    const dir = project(files);
    const app = await start(join(dir, "conclave.yaml"));
    await app.run("refund me", { runId: "r" });
    writeFiles(dir, edits);
    await app.reload();
    return app;
  }

  test("an approval does not cover that plugin's new code", async () => {
    const app = await reloadedWith({ "pay.mjs": "export default ({ amount }) => 'paid ' + amount * 100" });
    await expect(app.runs.approve("r")).rejects.toThrow('the definition of "pay" has changed');
    expect(await app.runs.approve("r", { force: true })).toMatchObject({ output: "paid 4000" });
  });

  test("a changed caller does not pay another amount in place of the approved one", async () => {
    const app = await reloadedWith({ "quote.mjs": "export default (_, ctx) => ctx.request('pay', { amount: 15 })" });
    expect(await app.runs.approve("r")).toMatchObject({ error: { code: "CONFLICT" } });
    expect(JSON.stringify(await app.runs.trace("r"))).not.toContain("paid 15");
  });
});

describe.each([
  ["a pipeline", { mode: "pipeline", stages: ["pay"] }],
  [
    "an agent that is granted it",
    { use: (input: any, ctx: any) => ctx.request("pay", input), permissions: { call: ["pay"] } },
  ],
])("an approval of %s", (_, flow) => {
  test("does not cover a change to the plugin that it is about to call", async () => {
    const plugins = {
      pay: { use: (_input: any, ctx: any) => ctx.config.account, config: { account: "old" } },
      other: () => 1,
    };
    const main = { mode: "pipeline", stages: ["other", { agent: "flow", approval: true }] };
    const app = await start({ plugins, agents: { main, flow } });
    for (const runId of ["kept", "changed"]) await app.run({}, { runId });
    await app.configure("other", { config: { unrelated: true } });
    expect(await app.runs.approve("kept")).toMatchObject({ output: "old" });
    await app.configure("pay", { config: { account: "new" } });
    await expect(app.runs.approve("changed")).rejects.toThrow('the definition of "pay" has changed');
    expect(await app.runs.approve("changed", { force: true })).toMatchObject({ output: "new" });
  });
});
