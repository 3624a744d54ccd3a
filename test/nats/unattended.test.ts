import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { until } from "../support.js";
import { startNats } from "./server.js";
import { deployment, step } from "./support.js";

let server: Awaited<ReturnType<typeof startNats>>;
beforeAll(async () => {
  server = await startNats();
});
afterAll(() => server.stop());

const FILES = {
  "nap.mjs": "export default async (input, ctx) => (await ctx.sleep(100), input)",
  "paying.mjs": `import { existsSync } from "node:fs";
    import { setTimeout as sleep } from "node:timers/promises";
    export default async (input, ctx) => { while (!existsSync(ctx.dir + "/log")) await sleep(10); return input; }`,
  "both.mjs": `import pay from "./step.mjs";
    export default async (input, ctx) => ctx.request("ship", await pay(input, ctx))`,
};
const plugins = {
  pay: step(),
  ship: step({ group: "far" }),
  nap: { use: "./nap.mjs", isolation: "inline" },
  both: { use: "./both.mjs", isolation: "inline" },
  paying: { use: "./paying.mjs", isolation: "inline" },
  ask: { use: "question", config: { text: "Sure?", timeout: 100 } },
};
const pipeline = (...stages: unknown[]) => ({ mode: "pipeline", stages });
const approved = (agent: string) => ({ agent, approval: true });
const deploy = (agents: object, attempts = 8, more = {}) =>
  deployment({ nats: { ...server.fresh(), runs: { attempts } }, plugins, agents, ...more }, FILES);

test("woken, expired, scheduled, queued and approved runs outlast their worker's absence, and pay once", async () => {
  const agents = {
    main: pipeline("pay", approved("ship")),
    woken: pipeline("nap", "pay", "ship"),
    expired: pipeline("pay", { agent: "ask", onError: { fallback: "ship" } }),
    many: pipeline("nap", { agent: "ship", each: "input.items" }),
    plain: pipeline("pay", "ship"),
  };
  const site = deploy(agents, 8, { schedules: { often: { cron: "* * * * * *", agent: "plain", input: {} } } });
  const app = await site.front();
  const input = { items: [{ n: 1 }, { n: 2 }, { n: 3 }] };
  for (const agent of ["main", "woken", "expired", "many"]) await app.run(input, { agent, runId: agent });
  app.runs.startWaking();
  const approving = app.runs.approve("main");
  const { result } = await app.runs.submit({}, { agent: "plain", runId: "queued" });
  const scheduled = await until(() => site.log().find(({ run }) => run.startsWith("often"))?.run);
  const ids = ["main", "woken", "expired", "many", "queued", scheduled];
  const failedIn = (id: string) => app.logs.some(({ run, code }: any) => run === id && code === "UNAVAILABLE");
  await until(() => ids.every(failedIn));
  await site.worker("far");

  expect([await approving, await result]).toMatchObject([{ ok: true }, { ok: true }]);
  for (const id of ids) {
    expect(await until(async () => (await app.runs.get(id)).result), id).toMatchObject({ ok: true });
    const calls = site.log().flatMap(({ run, name }) => (run === id ? name : []));
    expect(calls, id).toEqual(id === "many" ? ["ship", "ship", "ship"] : ["pay", "ship"]);
  }
});

test("the approver hears the error once the tries are used up", async () => {
  const app = await deploy({ main: pipeline(approved("ship")) }, 2).front();
  await app.run({}, { runId: "r" });
  expect(await app.runs.approve("r")).toMatchObject({ error: { code: "UNAVAILABLE" } });
  expect(await app.runs.get("r")).toMatchObject({ status: "failed" });
  expect(app.logs.filter(({ plugin, code }: any) => plugin === "ship" && code === "UNAVAILABLE")).toHaveLength(2);
});

test("a plugin whose own code may have paid is not run again", async () => {
  const site = deploy({ main: pipeline(approved("both")) });
  const app = await site.front();
  await app.run({}, { runId: "r" });
  expect(await app.runs.approve("r")).toMatchObject({ error: { code: "UNAVAILABLE" } });
  const { result } = await app.runs.submit({}, { agent: "both", runId: "alone" });
  expect(await result).toMatchObject({ error: { code: "UNAVAILABLE" } });
  expect(site.log().map(({ run }) => run)).toEqual(["r", "alone"]);
});

test("an approved call whose worker died during it is not made again", async () => {
  const site = deploy({ main: pipeline(approved("ship")) });
  const [app] = await Promise.all([site.front(), site.worker("far")]);
  await app.run({ ship: { die: true } }, { runId: "r" });
  expect(await app.runs.approve("r")).toMatchObject({ error: { code: "PLUGIN_CRASHED" } });
});

test("an effect that the failure cut off in another branch is not made again", async () => {
  const site = deploy({ main: pipeline({ agent: "pay", needs: [] }, { agent: "paying", needs: [] }, "ship") });
  const { result } = await (await site.front()).runs.submit({ pay: { hold: "never" } }, { runId: "r" });
  expect(await result).toMatchObject({ error: { code: "UNAVAILABLE" } });
  expect(site.log()).toHaveLength(1);
});

test("between tries a run can be cancelled, and a shutdown leaves it to the next process", async () => {
  const site = deploy({ main: pipeline(approved("ship")) }, 8, { drain: 50 });
  const app = await site.front();
  for (const runId of ["kept", "dropped"]) await app.run({}, { runId });
  const approvals = Promise.all([app.runs.approve("kept"), app.runs.approve("dropped")]);
  await until(() => new Set(app.logs.flatMap(({ run, code }: any) => (code === "UNAVAILABLE" ? run : []))).size === 2);
  await app.runs.cancel("dropped");
  await app.close();
  await approvals;
  await site.worker("far");
  expect(await site.started()).toMatchObject({ run: "kept" });
  expect(await (await site.front()).runs.get("dropped")).toMatchObject({ status: "cancelled" });
});

describe("a run on the work queue", () => {
  const files = {
    ...FILES,
    "fails.mjs": `import pay from "./step.mjs";
      export default async (input, ctx) => { throw Object.assign(new Error("no"), (await pay(input, ctx)).error); }`,
    "crashes.mjs": "export default async (input, ctx) => process.exit(await ctx.request('pay', input) && 1)",
  };
  const agents = {
    fails: { use: "./fails.mjs", isolation: "inline" },
    crashes: { use: "./crashes.mjs", permissions: { call: ["pay"] } },
    afterPaying: pipeline("pay", "fails"),
    besidePaying: pipeline({ agent: "pay", needs: [] }, { agent: "paying", needs: [] }, "ship"),
  };

  test.each([
    { agent: "both", input: {}, starts: ["both"] },
    { agent: "fails", input: { error: { code: "UNAVAILABLE", retryable: false } }, starts: ["fails"] },
    { agent: "crashes", input: {}, starts: ["pay"] },
    { agent: "besidePaying", input: { pay: { hold: "never" } }, starts: ["pay"] },
    { agent: "afterPaying", input: { error: { code: "RATE_LIMITED" } }, starts: ["pay", "fails", "fails"], tries: 2 },
  ])("is tried again only if that repeats no effect: $agent", async ({ agent, input, starts, tries = 1 }) => {
    const site = deployment({ nats: { ...server.fresh(), runs: { attempts: 2 } }, plugins, agents }, files);
    const [app] = await Promise.all([site.front(), site.worker()]);
    const { runId, result } = await app.submit(input, { agent });
    await result();
    expect(site.log().map(({ name }) => name)).toEqual(starts);
    expect(await app.runs.get(runId)).toMatchObject({ status: "failed", attempts: tries });
  });
});
