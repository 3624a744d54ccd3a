import { afterAll, describe, expect, test } from "vitest";
import { startNats } from "./server.js";
import { deployment, step } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

/** Fails once in each run, whichever worker has it. */
const FLAKY = `import { writeFileSync } from "node:fs";
export default (input, ctx) => {
  try { writeFileSync(ctx.dir + "/" + ctx.runId, "", { flag: "wx" }); } catch { return input; }
  throw Object.assign(new Error("503"), { code: "UNAVAILABLE" });
};`;

test.each([false, true])("a worker's effect is made once, with record: %s", async (record) => {
  const pipeline = (...stages: unknown[]) => ({ mode: "pipeline", stages });
  const agents = {
    retried: pipeline({ agent: "desk", retry: { delay: 1 } }),
    rescued: pipeline({ agent: "desk", onError: { fallback: "spare" } }),
    desk: { ...pipeline("refund", "flaky"), group: "desks" },
    spare: { ...pipeline("refund"), group: "desks" },
    refund: step(),
    flaky: { use: "./flaky.mjs", isolation: "inline" },
  };
  const { front, worker, log } = deployment({ nats: server.fresh(), record, agents }, { "flaky.mjs": FLAKY });
  await worker("desks");
  const app = await front();
  expect(await app.run({}, { agent: "retried", runId: "a" })).toMatchObject({ ok: true });
  expect(await app.run({}, { agent: "rescued", runId: "b" })).toMatchObject({ ok: true, details: { failures: 1 } });
  expect((await app.run({}, { agent: "desk", runId: "c" })).error).toMatchObject({ retryable: false });
  expect(log().map(({ run }) => run)).toEqual(["a", "b", "c"]);
});

describe("a payment under another process's plugin", () => {
  const files = {
    "desk.mjs": `export default async (payee, ctx) =>
      ctx.request(payee, await ctx.request("quote"), { stream: () => process.exit(1) });`,
    "quote.mjs": "let amount = 40; export default () => amount++;",
    "clerk.mjs": `export default (amount, ctx) => ctx.request("pay", amount, { stream: (chunk) => ctx.write(chunk) });`,
    "pay.mjs": `import { appendFileSync, existsSync } from "node:fs";
      export default async (amount, ctx) => {
        const isFirst = !existsSync(ctx.dir + "/log");
        appendFileSync(ctx.dir + "/log", JSON.stringify({ event: "start", amount, key: ctx.idempotencyKey }) + "\\n");
        if (isFirst) await ctx.write("paying").then(() => new Promise((resolve) => ctx.onAbort(resolve)));
        return amount;
      };`,
  };
  const agents = {
    main: { use: "./desk.mjs", idempotent: true, permissions: { call: ["*"] } },
    quote: { use: "./quote.mjs", isolation: "inline", idempotent: true },
    shop: { mode: "pipeline", stages: ["till"] },
    till: { mode: "pipeline", stages: ["pay"], group: "tills" },
    clerk: { use: "./clerk.mjs", idempotent: true, permissions: { call: ["pay"] }, group: "tills" },
    trusted: { use: "./clerk.mjs", idempotent: true, isolation: "inline", group: "tills" },
    pay: { use: "./pay.mjs", isolation: "inline", group: "tills" },
  };

  test.each([
    { payee: "till", record: false },
    { payee: "shop", record: true },
    { payee: "clerk", record: true },
    { payee: "trusted", record: false },
  ])("keeps its input and key when its caller crashes: %j", async ({ payee, record }) => {
    const { front, worker, log } = deployment({ nats: server.fresh(), record, agents }, files);
    await worker("tills");
    const result = await (await front()).run(payee);
    expect([result, log()]).toMatchObject([{ output: 40 }, [log()[0], log()[0]]]);
  });

  test("makes its run final when the worker dies", async () => {
    const { front, worker, started } = deployment({ nats: server.fresh(), agents }, files);
    const { child } = await worker("tills");
    const result = (await front()).run(40, { agent: "shop" });
    await started();
    child.kill("SIGKILL");
    expect((await result).error).toMatchObject({ code: "PLUGIN_CRASHED", retryable: false });
  });
});

describe("in a run that is not recorded, a remote call that is cut off", () => {
  const files = {
    "quote.mjs": "export default () => Math.random();",
    "clerk.mjs": `export default async (_, ctx) =>
      ctx.request("mail", await ctx.request("pay", await ctx.decide("amount", Math.random)));`,
    "notifies.mjs": `let done;
      export default (input, ctx) => input ? ctx.request("retriesTill").then(done)
        : new Promise((resolve) => { done = resolve; ctx.notify("notifies", true); });`,
    // The first call of the plugin that the config names is cut off there, by a death or by a wait for its timeout.
    "act.mjs": `import { appendFileSync, existsSync, writeFileSync } from "node:fs";
      export default async (amount, ctx) => {
        const line = { event: ctx.name, amount, key: ctx.idempotencyKey };
        appendFileSync(ctx.dir + "/log", JSON.stringify(line) + "\\n");
        if (!ctx.config.cut || existsSync(ctx.dir + "/cut")) return amount;
        writeFileSync(ctx.dir + "/cut", "");
        if (ctx.config.cut === "death") process.kill(process.pid, "SIGKILL");
        await new Promise((resolve) => ctx.onAbort(resolve));
      };`,
  };
  const pipeline = (...stages: unknown[]) => ({ mode: "pipeline", stages });
  const retried = (agent: string) => pipeline({ agent, timeout: "1s", retry: { times: 5, delay: 1 } });

  test.each([
    { agent: "till", at: "mail", cut: "death" },
    { agent: "retriesTill", at: "mail", cut: "timeout" },
    { agent: "notifies", at: "mail", cut: "timeout" },
    { agent: "retriesClerk", at: "pay", cut: "timeout" },
    { agent: "retriesShop", at: "pay", cut: "timeout" },
  ])("repeats no finished payment, and changes no unfinished one: %j", async ({ agent, at, cut }) => {
    const act = (name: string) => ({ use: "./act.mjs", isolation: "inline", config: name === at ? { cut } : {} });
    const agents = {
      ...{ retriesTill: retried("till"), retriesClerk: retried("clerk"), retriesShop: retried("shop") },
      notifies: { use: "./notifies.mjs", isolation: "inline" },
      till: { ...pipeline("quote", "pay", "mail"), group: "tills", idempotent: true },
      clerk: { use: "./clerk.mjs", isolation: "inline", group: "tills", idempotent: true },
      shop: { ...pipeline("quote", "backOffice"), group: "tills" },
      backOffice: { ...pipeline("pay", "mail"), group: "office" },
      quote: { use: "./quote.mjs", isolation: "inline", idempotent: true },
      ...{ pay: act("pay"), mail: act("mail") },
    };
    const { front, worker, log } = deployment({ nats: server.fresh(), record: false, agents }, files);
    await Promise.all([worker("tills"), worker(cut === "death" ? "tills" : "office")]);
    const result = await (await front()).run(null, { agent });
    const [payment] = log("pay") as any[];
    const payments = at === "pay" ? [payment, payment] : [payment];
    expect([result.ok && result.output, log("pay")]).toEqual([payment.amount, payments]);
  });
});

test.each([
  { agent: "main", idempotent: true },
  { agent: "main", idempotent: false },
  { agent: "desk", idempotent: false },
])("a worker's call may have more steps than one message holds: %j", async ({ agent, idempotent }) => {
  const desk = `export default async (_, ctx) => {
    for (let page = 0; page < 30; page++) await ctx.request("read", page);
    return ctx.request("pay", {}).then(() => "paid");
  };`;
  const agents = {
    main: { mode: "pipeline", stages: ["desk"] },
    desk: { use: "./desk.mjs", isolation: "inline", group: "desks" },
    read: { use: "./read.mjs", isolation: "inline", idempotent },
    pay: step(),
  };
  const files = { "desk.mjs": desk, "read.mjs": `export default () => "x".repeat(900_000);` };
  const config = { nats: server.fresh(), record: false, limits: { payload: "1MB" }, agents };
  const { front, worker } = deployment(config, files);
  await worker("desks");
  expect(await (await front()).run(null, { agent })).toMatchObject({ output: "paid" });
});

test.each([
  { stage: { retry: { delay: 1 } }, outcome: { output: "done" } },
  { stage: { onError: { fallback: "spare" } }, outcome: { output: "done" } },
  { agent: "desk", outcome: { error: { code: "UNAVAILABLE" } } },
])("a worker's call may fail after more effects than one message holds: %j", async ({ agent, stage, outcome }) => {
  const files = {
    "flaky.mjs": FLAKY,
    "desk.mjs": `export default async (_, ctx) => {
      for (let page = 0; page < 30; page++) if ((await ctx.request("print", page)).length < 900_000) return "cut";
      return ctx.request("flaky", "done");
    };`,
    "print.mjs": `import step from "./step.mjs"; export default (_, ctx) => step({}, ctx).then(() => "x".repeat(900_000));`,
  };
  const desk = { use: "./desk.mjs", isolation: "inline", group: "desks", idempotent: agent === undefined };
  const agents = {
    main: { mode: "pipeline", stages: [{ agent: "desk", ...stage }] },
    ...{ desk, spare: desk },
    print: { use: "./print.mjs", isolation: "inline" },
    flaky: { use: "./flaky.mjs", isolation: "inline" },
  };
  const config = { nats: server.fresh(), record: false, limits: { payload: "1MB" }, agents };
  const { front, worker, log } = deployment(config, files);
  await worker("desks");
  expect(await (await front()).run(null, { agent })).toMatchObject(outcome);
  expect(log()).toHaveLength(30);
});
