import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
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
