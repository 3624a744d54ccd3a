import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { startNats } from "../nats/server.js";
import { deployment } from "../nats/support.js";
import { client, served } from "../server/support.js";
import { gate, never, project, spawnCli, start, until } from "../support.js";
import { outage } from "./bank.js";

const ADA = { user: "ada", conversation: "c" };
const AGAIN = "did my refund go through? please refund order 1042";
const PAID = String.raw`- refund with "{\"order\":1042}" gave "receipt-1"`;
const CUT_OFF = String.raw`- refund with "{\"order\":1042}" was cut off, and may have been carried out`;
const ROUTER = { mode: "router", routes: { desk: { match: "." } } };

/** Refunds unless its prompt tells of a refund, and otherwise answers with that prompt. */
function decide({ messages }: any, isDown: boolean) {
  const [last, told] = [messages.at(-1), messages[0].role === "system" ? messages[0].content : ""];
  if (last.role === "tool" && isDown) throw Object.assign(new Error("503"), { code: "UNAVAILABLE" });
  if (last.role === "tool") return { text: "Refunded" };
  if (told.includes("- refund") || !last.content.includes("refund")) return { text: told || "nothing" };
  const orders: string[] = last.content.match(/\d+/g);
  return { toolCalls: orders.map((order) => ({ id: order, name: "refund", arguments: `{"order":${order}}` })) };
}

async function shop(pay: (input: any) => unknown = () => "receipt-1", { refund: settings, desk, ...top }: any = {}) {
  const [refund, model] = [vi.fn(pay), { isDown: true }];
  const { app, call } = await served({
    ...top,
    plugins: {
      ...top.plugins,
      refund: { use: refund, ...settings },
      model: (request: any) => decide(request, model.isDown),
    },
    agents: { main: ROUTER, desk: { model: "model", tools: ["refund"], ...desk }, ...top.agents },
  });
  const say = async (input: string, more = {}) => (await call("/v1/runs", { input, ...ADA, ...more })).body;
  return { app, say, refund, model };
}

describe.each([true, false])("with record: %s, later turns are told", (record) => {
  test("what a failed run paid, until the conversation is deleted", async () => {
    const { app, say, refund } = await shop(undefined, { record });
    expect(await say("refund 1042")).toMatchObject({ ok: false });
    for (const input of [AGAIN, "thanks", AGAIN]) {
      expect((await say(input)).output).toContain(`- "refund 1042" failed\n  ${PAID}`);
    }
    expect(refund).toHaveBeenCalledOnce();
    for (const other of [{ user: "bob" }, { conversation: "d" }])
      expect((await say("hi", other)).output).toBe("nothing");
    await app.conversations.delete(ADA);
    expect((await say("hi")).output).toBe("nothing");
  });

  test.each(["cancelled", "timed out"])("of a call that was cut off when its run was %s", async (how) => {
    const [entered, stop] = [gate(), new AbortController()];
    const { app, say } = await shop(() => entered.open() ?? never(), { record });
    await say("hi");
    const first = app.run("refund 1042", { ...ADA, signal: stop.signal, timeout: how === "cancelled" ? 30_000 : 1000 });
    await entered;
    if (how === "cancelled") stop.abort();
    await first;
    expect((await say(AGAIN)).output.split("\n").slice(2)).toEqual([`  ${CUT_OFF}`]);
  });

  test("only what they may call, masked and cut short", async () => {
    const look = (tool: string) => ({ use: "./look.mjs", permissions: { call: [tool] } });
    const dir = project({ "look.mjs": "export default async (_, ctx) => (await ctx.inspect()).unfinished ?? null;" });
    const main = async (input: unknown, ctx: any) => {
      for (const tool of ["pay", "mail"]) await ctx.request(tool, { to: "bob@example.com", input });
      throw outage();
    };
    const plugins = { hide: "redact", pay: () => "é".repeat(5000), mail: () => "sent", other: () => 1 };
    const agents = { main, payer: look("pay"), stranger: look("other") };
    const app = await start({ record, middleware: ["hide"], plugins, agents }, { dir });
    await app.run("from ada@example.com", ADA);
    const { output } = (await app.run("", { ...ADA, agent: "payer" })) as any;
    expect(output).toMatchObject([{ agent: "main", effects: [{ plugin: "pay", output: `${"é".repeat(999)}…` }] }]);
    expect(JSON.stringify(output)).not.toContain("@example.com");
    expect(await app.run("", { ...ADA, agent: "stranger" })).toMatchObject({ output: null });
  });
});

test("a run is no longer told of once it has been resumed to its end, but a resume and a replay see what they saw", async () => {
  const { app, say, refund, model } = await shop();
  await say("refund 1042", { runId: "first" });
  const told = await say(AGAIN, { runId: "second" });
  model.isDown = false;
  expect(await app.runs.resume("first")).toMatchObject({ output: "Refunded" });
  expect((await say("hi")).output).toBe("nothing");
  expect(await app.runs.replay("second")).toMatchObject({ output: told.output });
  expect(refund).toHaveBeenCalledOnce();
});

test("a turn that was told of a pending approval replays after that is decided", async () => {
  const { app, say } = await shop(undefined, { refund: { approval: true } });
  await say("refund 1042", { runId: "first" });
  const { output } = await say("any news", { runId: "second" });
  expect(output).toContain("still pending");
  await app.runs.approve("first");
  expect(await app.runs.replay("second")).toMatchObject({ output });
});

test("a resumed run is not told of a run that failed after it", async () => {
  const seen: unknown[] = [];
  const main = async (input: string, ctx: any) => {
    seen.push((await ctx.inspect()).unfinished?.map(({ request }: any) => request));
    await ctx.request("pay", input);
    throw outage();
  };
  const app = await start({ record: true, agents: { main, pay: () => "paid" } });
  for (const runId of ["a", "b", "c"]) await app.run(runId, { ...ADA, runId });
  for (const runId of ["a", "b"]) await app.runs.resume(runId);
  expect(seen).toEqual([undefined, ["a"], ["a", "b"], undefined, ["a"]]);
});

test.each(["run", "user"])("forgetting the %s forgets its effects", async (what) => {
  const { app, say } = await shop();
  await say("refund 1042", { runId: "first" });
  await (what === "run" ? app.runs.delete("first") : app.forget({ user: "ada" }));
  expect((await say("hi")).output).toBe("nothing");
});

test("a turn reads the marks once and writes none, however long its conversation", async () => {
  const { app, say } = await shop();
  const store = await app.store();
  const spies = (["get", "list", "put", "delete"] as const).map((method) => vi.spyOn(store, method));
  for (let turn = 0; turn < 12; turn++) await say("hi");
  const counts = spies.map(({ mock }) => mock.calls.filter(([space]) => space.includes("#unfinished")).length);
  expect(counts).toEqual([0, 12, 0, 0]);
});

test("a call that never began is not told of", async () => {
  const waiting = await shop(undefined, { refund: { approval: true } });
  await waiting.say("refund 1042", { runId: "first" });
  await waiting.app.runs.cancel("first");
  const spent = await shop(undefined, { desk: { maxSteps: 1 } });
  await spent.say("refund 1042");
  for (const { say } of [waiting, spent]) expect((await say("hi")).output).toBe("nothing");
});

test("a payment whose middleware then failed is told once", async () => {
  const audit = async (input: unknown, ctx: any) => {
    await ctx.next(input);
    throw new Error("the log is full");
  };
  const { say } = await shop(undefined, { plugins: { audit }, refund: { middleware: ["audit"] } });
  await say("refund 1042");
  expect((await say(AGAIN)).output.split("\n").slice(2)).toEqual([`  ${PAID}`]);
});

describe("in another process", async () => {
  const nats = await startNats();
  afterAll(() => nats.stop());
  const files = {
    "model.mjs": `export default (request) => (${decide})(request, true);`,
    "refund.mjs": `import { appendFileSync, existsSync } from "node:fs";
      export default ({ order }, ctx) => {
        appendFileSync(ctx.dir + "/paid", order + "\\n");
        return order === 1042 && existsSync(ctx.dir + "/hang") ? new Promise(() => {}) : "receipt-1";
      };`,
  };
  const plugins = {
    model: { use: "./model.mjs", isolation: "inline" },
    refund: { use: "./refund.mjs", isolation: "inline" },
  };
  const desk = { model: "model", tools: ["refund"] };
  const paidIn = (dir: string) => (existsSync(join(dir, "paid")) ? readFileSync(join(dir, "paid"), "utf8") : "");

  test("a server is told what a killed one paid, and what it was paying", async () => {
    const cwd = project({
      ...files,
      hang: "",
      "conclave.yaml": stringify({ plugins, agents: { main: ROUTER, desk } }),
    });
    const serve = async () => {
      const running = spawnCli(["serve", "--port", "0"], { cwd });
      return { ...running, ...client((await running.printed(/http:\/\/[\d.:]+/))[0]) };
    };
    const first = await serve();
    first.call("/v1/runs", { input: "refund 7 and 1042", runId: "first", ...ADA }).catch(() => {});
    await until(async () => JSON.stringify((await first.call("/v1/runs/first/trace")).body).includes("receipt-1"));
    first.child.kill("SIGKILL");
    await first.exited;
    const second = await serve();
    for (const _ of [1, 2]) {
      const { output } = (await second.call("/v1/runs", { input: AGAIN, ...ADA })).body;
      expect(output.split("\n").slice(2)).toEqual([`  ${PAID.replace("1042", "7")}`, `  ${CUT_OFF}`]);
    }
    expect(paidIn(cwd)).toBe("7\n1042\n");
  });

  test.each(["failed", "killed"])("a NATS worker is told what a %s one paid", async (how) => {
    const agents = { main: ROUTER, desk: { ...desk, group: "desks" } };
    const { dir, front, worker } = deployment({ nats: nats.fresh(), store: "nats", plugins, agents }, files);
    if (how === "killed") writeFileSync(join(dir, "hang"), "");
    const first = await worker("desks");
    const app = await front();
    const running = app.run("refund 1042", ADA);
    await (how === "killed" ? until(() => paidIn(dir)) : running);
    first.child.kill("SIGKILL");
    expect(await running).toMatchObject({ ok: false });
    await worker("desks");
    expect(await app.run(AGAIN, ADA)).toMatchObject({
      output: expect.stringContaining(how === "killed" ? CUT_OFF : PAID),
    });
    expect(paidIn(dir)).toBe("1042\n");
  });
});
