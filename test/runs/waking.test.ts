import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { client } from "../server/support.js";
import { gate, never, project, spawnCli, start, until } from "../support.js";

const STEP = `import { appendFileSync } from "node:fs";
export default async (input, ctx) => {
  appendFileSync(ctx.dir + "/calls.log", ctx.name + " ");
  if (process.env.HANG === ctx.name) await new Promise(() => {});
  return input;
};`;

test.each(["queued", "approved"])("the next server goes on with a %s run whose server was killed", async (how) => {
  const step = { use: "./step.mjs", isolation: "inline" };
  const config = {
    plugins: { a: step, b: { ...step, approval: how === "approved" } },
    agents: { main: { mode: "pipeline", stages: ["a", "b"] } },
  };
  const cwd = project({ "conclave.yaml": JSON.stringify(config), "step.mjs": STEP, "calls.log": "" });
  const calls = () => readFileSync(join(cwd, "calls.log"), "utf8");
  const serve = async (env = {}) => {
    const running = spawnCli(["serve", "--port", "0"], { cwd, env });
    return { ...running, ...client((await running.printed(/http:\S+/))[0]) };
  };
  const first = await serve({ HANG: "b" });
  await first.call("/v1/runs", { input: "x", runId: "r", mode: how === "queued" ? "queue" : "wait" });
  if (how === "approved") first.send("/v1/runs/r/approve", {}).catch(() => {});
  await until(() => calls() === "a b ");
  first.child.kill("SIGKILL");

  const { call } = await serve();
  expect(await until(async () => (await call("/v1/runs/r")).body.result)).toMatchObject({ output: "x" });
  expect(calls()).toBe("a b b ");
});

test("a queued run that closing cuts off is finished by another process", async () => {
  const store = { use: "sqlite", config: { path: join(project(), "db") } };
  const began = gate();
  const works = [() => Promise.resolve(began.open()).then(never), () => "done"];
  const config = { store, agents: { main: () => works.shift()?.() } };
  const first = await start(config);
  await first.runs.submit(null, { runId: "r" });
  await began;
  await first.close({ drain: 1 });

  const second = await start(config);
  second.runs.startWaking();
  expect(await until(async () => (await second.runs.get("r")).result)).toMatchObject({ output: "done" });
});

test("a timer that is due while another branch still runs is not lost", async () => {
  const slow = gate<string>();
  const app = await start({
    record: true,
    plugins: { nap: (_: unknown, ctx: any) => ctx.sleep(30), slow: () => slow },
    agents: { main: (_: unknown, ctx: any) => Promise.all([ctx.ask("nap"), ctx.ask("slow")]).then(() => "done") },
  });
  app.runs.startWaking();
  const result = app.run(null, { runId: "r" });
  await until(async () => (await app.runs.waitsOf("r"))[0]?.decision);
  slow.open("");
  expect(await result).toMatchObject({ error: { code: "PAUSED" } });
  await until(async () => (await app.runs.get("r")).status === "done");
});

test("staff are told of an approval whose server was killed before it had told them", async () => {
  const config = {
    plugins: { pager: { use: "./pager.mjs", isolation: "inline" } },
    agents: { main: { use: "./step.mjs", isolation: "inline", approval: true } },
  };
  const pager = `export default { on: { "wait.created": async ({ runId }) => {
    if (process.env.HANG) await new Promise(() => {});
    console.error("paged about " + runId);
  } } }`;
  const cwd = project({ "conclave.yaml": JSON.stringify(config), "step.mjs": STEP, "pager.mjs": pager });
  const first = spawnCli(["serve", "--port", "0"], { cwd, env: { HANG: "1" } });
  await client((await first.printed(/http:\S+/))[0]).call("/v1/runs", { input: "x", runId: "r" });
  first.child.kill("SIGKILL");
  expect((await spawnCli(["serve", "--port", "0"], { cwd }).printed(/paged about (\w+)/))[1]).toBe("r");
});

test.each([
  { event: "handoff.opened", runs: ["a"] },
  { event: "handoff.message", runs: ["a", "b"] },
])("staff get the $event of a server that was killed before it had told them", async ({ event, runs }) => {
  const config = { plugins: { pager: { use: "./pager.mjs", isolation: "inline" } }, agents: { main: "human" } };
  const pager = `export default { on: { "${event}": async (payload, { conversation }) => {
    if (process.env.HANG) await new Promise(() => {});
    console.error("paged " + JSON.stringify({ ...payload, conversation }));
  } } }`;
  const cwd = project({ "conclave.yaml": JSON.stringify(config), "pager.mjs": pager });
  const first = spawnCli(["serve", "--port", "0"], { cwd, env: { HANG: "1" } });
  const api = client((await first.printed(/http:\S+/))[0]);
  for (const runId of runs) await api.call("/v1/runs", { input: "help", runId, conversation: "c" });
  first.child.kill("SIGKILL");
  const [, paged] = await spawnCli(["serve", "--port", "0"], { cwd }).printed(/paged (.+)\n/);
  expect(JSON.parse(paged)).toEqual({ desk: "main", runId: runs.at(-1), conversation: "c" });
});

test("a subscriber that fails is told of a wait again, and the others only once", async () => {
  const told: string[] = [];
  const subscriber = (name: string, failures: number) => ({
    use: { on: { "wait.created": () => told.push(name) && failures-- > 0 && Promise.reject(new Error("down")) } },
  });
  const plugins = { chat: subscriber("chat", 1), mail: subscriber("mail", 0) };
  const app = await start({ plugins, agents: { main: { use: () => 1, approval: true } } });
  app.runs.startWaking();
  await app.run(null);
  const store = await app.store();
  await until(async () => told.length > 2 && (await store.list(["agenda", "soon"])).length === 0);
  expect(told).toEqual(["chat", "mail", "chat"]);
});

test("a queued run that a reload cuts off goes on from its last finished step", async () => {
  const [began, calls] = [gate(), [] as string[]];
  const works = [() => Promise.resolve(began.open()).then(never), () => "done"];
  const app = await start({
    ...{ record: true, drain: 1 },
    plugins: { pay: () => calls.push("pay"), mail: () => works.shift()?.() },
    agents: { main: { mode: "pipeline", stages: ["pay", "mail"] } },
  });
  app.runs.startWaking();
  await app.runs.submit(null, { runId: "r" });
  await began;
  await app.configure("mail", { timeout: "5m" });
  expect(await until(async () => (await app.runs.get("r")).result)).toMatchObject({ output: "done" });
  expect(calls).toEqual(["pay"]);
});

test("a run's waits are read a few times when many of them are due together, not once for each", async () => {
  const stages = [{ agent: "pay", each: true, approval: { expires: "1h" }, onError: "skip" }];
  const app = await start({ record: true, plugins: { pay: () => 1 }, agents: { main: { mode: "pipeline", stages } } });
  await app.run([...Array(100).keys()], { runId: "r" });
  const list = vi.spyOn(await app.store(), "list");
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 3_601_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  app.runs.startWaking();
  await until(async () => (await app.runs.get("r")).status === "done");
  const reads = list.mock.calls.filter(([space]) => space.join("/") === "run/r/approvals").length;
  expect(reads).toBeGreaterThan(0);
  expect(reads).toBeLessThan(20);
});
