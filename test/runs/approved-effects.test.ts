import { describe, expect, test } from "vitest";
import { start } from "../support.js";
import { bank, pipeline, retry } from "./bank.js";

describe("an amount that middleware raises past an approval's condition", () => {
  const open = async () => {
    const { paid, plugins } = bank(0);
    const toDollars = ({ amount }: any, ctx: any) => ctx.next({ amount: amount * 3 });
    const refund = { use: plugins.refund, middleware: [toDollars], approval: { when: { amount: { gt: 100 } } } };
    return { paid, app: await start({ plugins: { refund }, agents: { main: pipeline("refund") } }) };
  };

  test("waits, and is paid once as the approver saw or edited it", async () => {
    const { app, paid } = await open();
    const paused = await app.run({ amount: 50 }, { runId: "r" });
    expect([paused.details.approvals, paid]).toMatchObject([[{ plugin: "refund", input: { amount: 150 } }], []]);
    expect(await app.runs.approve("r")).toMatchObject({ output: "receipt-1" });
    expect((await app.runs.trace("r")).children).toMatchObject([{ plugin: "refund", waits: [{}], children: [] }]);
    await app.run({ amount: 50 }, { runId: "edited" });
    await app.runs.approve("edited", { input: { amount: 120 } });
    expect(paid).toMatchObject([{ amount: 150 }, { amount: 120 }]);
  });

  test("stays rejected when the config drops the approval", async () => {
    const { app, paid } = await open();
    await app.run({ amount: 50 }, { runId: "r" });
    await app.runs.approve("r", { reject: true });
    await app.configure("refund", { approval: false });
    expect([await app.runs.resume("r", { force: true }), paid]).toMatchObject([{ error: { code: "REJECTED" } }, []]);
  });

  test("is refused in a run that cannot wait, and no call is asked about twice or without need", async () => {
    const { app, paid } = await open();
    expect(await app.run({ amount: 50 }, { record: false })).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
    await app.run({ amount: 10 });
    await app.runs.approve((await app.run({ amount: 200 })).runId);
    expect(paid).toMatchObject([{ amount: 30 }, { amount: 600 }]);
  });
});

test("one approval pays once, however often the agent is retried", async () => {
  const { paid, plugins } = bank(3);
  const main = { model: "model", tools: [{ name: "refund", approval: true }], middleware: [retry] };
  const app = await start({ plugins, agents: { main } });
  await app.run("refund me", { runId: "r" });
  expect([await app.runs.approve("r"), paid]).toMatchObject([{ output: "Refunded" }, [{ amount: 40 }]]);
});

test("a fallback knows after a resume what was done before it", async () => {
  const { paid, plugins, desk } = bank(Infinity);
  const spare = async (_: any, ctx: any) => {
    await ctx.request("check", null, { approval: true });
    return [(await ctx.inspect()).effects, await ctx.request("refund", { amount: 40 })];
  };
  const main = pipeline({ agent: "desk", onError: { fallback: "spare" } });
  const app = await start({ record: true, plugins: { ...plugins, check: () => 1 }, agents: { main, desk, spare } });
  await app.run("refund me", { runId: "r" });
  const effects = [{ plugin: "refund", input: { amount: 40 }, output: "receipt-1" }];
  expect([await app.runs.approve("r"), paid.length]).toMatchObject([{ output: [effects, "receipt-1"] }, 1]);
});

describe("a rejection is final", () => {
  test.each([
    ["the approval is turned off", { agent: "refund" }],
    ["the stage is renamed too", { id: "payout", agent: "refund" }],
  ])("when %s", async (_, stage) => {
    const { paid, plugins } = bank(0);
    const app = await start({ plugins, agents: { main: pipeline({ agent: "refund", approval: true }) } });
    await app.run({ amount: 1 }, { runId: "r" });
    await app.runs.approve("r", { reject: true });
    await app.configure("main", { stages: [stage] });
    expect([await app.runs.resume("r", { force: true }), paid]).toMatchObject([{ error: { code: "REJECTED" } }, []]);
  });

  test("for a fallback that has the tool with no approval", async () => {
    const { paid, plugins } = bank(0);
    const pay = (approval: boolean) => (_: any, ctx: any) => ctx.request("refund", { amount: 1 }, { approval });
    const main = { mode: "router", routes: { desk: { match: "refund" } }, fallback: "spare" };
    const app = await start({ record: true, plugins, agents: { main, desk: pay(true), spare: pay(false) } });
    await app.run("refund me", { runId: "r" });
    expect([await app.runs.approve("r", { reject: true }), paid]).toMatchObject([{ error: { code: "REJECTED" } }, []]);
  });

  async function afterRejection(spare: unknown) {
    const { paid, plugins } = bank(0);
    const main = { mode: "router", routes: { desk: { match: "refund" } }, fallback: "spare" };
    const desk = { use: () => "paid by the desk", approval: true };
    const app = await start({ record: true, plugins, agents: { main, desk, spare } });
    await app.run("refund me", { runId: "r" });
    return { app, paid, result: await app.runs.approve("r", { reject: true, reason: "fraud" }) };
  }

  test.each([
    ["pays itself", (_: any, ctx: any) => ctx.request("refund", { amount: 2 })],
    ["has a stage that pays", pipeline("refund")],
  ])("for a fallback that %s in another way", async (_, spare) => {
    const { app, paid, result } = await afterRejection(spare);
    const error = { code: "REJECTED", message: expect.stringContaining("fraud") };
    expect([result, await app.runs.resume("r"), paid]).toMatchObject([{ error }, { error }, []]);
  });

  test("but a fallback may reply, hand over to people, or ask for an approval of its own", async () => {
    expect((await afterRejection({ use: () => "Sorry", idempotent: true })).result.output).toBe("Sorry");
    expect((await afterRejection({ use: "human" })).result.details.human).toBe(true);
    const { app, paid, result } = await afterRejection(pipeline({ agent: "refund", approval: true }));
    expect([result.error?.code, paid.length]).toEqual(["PAUSED", 0]);
    expect([(await app.runs.approve("r")).output, paid.length]).toEqual(["receipt-1", 1]);
  });
});

test("an approval that has been asked for is still needed after the config drops it", async () => {
  const { paid, plugins } = bank(0);
  const app = await start({ agents: { main: { use: plugins.refund, approval: true } } });
  await app.run({}, { runId: "r" });
  await app.configure("main", { approval: false });
  expect([await app.runs.resume("r"), paid]).toMatchObject([{ error: { code: "PAUSED" } }, []]);
});
