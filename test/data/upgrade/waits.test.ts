import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { startNats } from "../../nats/server.js";
import { startPostgres } from "../../stores/postgres-server.js";
import { project, start } from "../../support.js";

/** The folder of a build of version 0.1.0. */
const RELEASED = process.env.CONCLAVE_RELEASED ?? "";

const STEP = `import { appendFileSync } from "node:fs";
export default (input, ctx) => {
  if (input === "crash" && ctx.name === "pay" && process.env.CRASH) process.kill(process.pid, "SIGKILL");
  appendFileSync(ctx.dir + "/calls.log", ctx.name + " " + input + "\\n");
  return input;
};`;

const WRITER = `const { createConclave } = await import(process.argv[2] + "/dist/index.js");
const app = await createConclave("conclave.yaml");
for (const runId of ["approved", "rejected", "cancelled", "first", "second", "crash"]) {
  await app.run(runId, { runId, user: "u", conversation: runId });
}
await app.runs.approve("approved", { reason: "fine" });
await app.runs.approve("rejected", { reject: true, reason: "fraud" });
await app.runs.cancel("cancelled");
await app.runs.approve("crash");`;

const STORES: Record<string, () => Promise<object>> = {
  sqlite: async () => ({ store: "sqlite" }),
  file: async () => ({ store: "file" }),
  async postgres() {
    const { url, stop } = await startPostgres();
    onTestFinished(async () => void (await stop()));
    return { store: { use: "postgres", config: { url } } };
  },
  async nats() {
    const server = await startNats();
    onTestFinished(server.stop);
    return { nats: server.fresh() };
  },
};

test.each(Object.keys(STORES))("the runs and approvals that 0.1.0 stored in %s are listed and go on", async (name) => {
  const step = { use: "./step.mjs", isolation: "inline" };
  const config = {
    ...(await STORES[name]!()),
    plugins: { check: step, pay: { ...step, approval: true } },
    agents: { main: { mode: "pipeline", stages: ["check", "pay"] } },
  };
  const cwd = project({ "conclave.yaml": JSON.stringify(config), "step.mjs": STEP, "write.mjs": WRITER });
  const env = { ...process.env, CRASH: "1" };
  const writing = promisify(execFile)(process.execPath, ["write.mjs", RELEASED], { cwd, env });
  await expect(writing).rejects.toMatchObject({ signal: "SIGKILL" });

  const app = await start(join(cwd, "conclave.yaml"));
  const { runs } = app;
  const waiting = (runId: string) => ({ runId, agent: "main", user: "u", conversation: runId, input: runId });
  expect(await runs.waits()).toMatchObject({ waits: [waiting("first"), waiting("second")], total: 2 });
  const decisions = [
    { outcome: "approved", reason: "fine" },
    { outcome: "rejected", reason: "fraud" },
    { approved: true },
  ];
  expect((await runs.decisions()).waits.map(({ decision }) => decision)).toMatchObject(decisions);
  expect(await runs.trace("rejected")).toMatchObject({ children: [{}, { waits: [{ decision: decisions[1] }] }] });
  await expect(runs.approve("rejected")).rejects.toThrow(/rejected at .*fraud/);
  expect(await runs.replay("approved")).toMatchObject({ output: "approved" });

  expect(await runs.approve("first", { by: "ana" })).toMatchObject({ output: "first" });
  expect(await runs.approve("second", { input: "edited" })).toMatchObject({ output: "edited" });
  expect(await runs.resume("crash")).toMatchObject({ output: "crash" });
  await runs.resume("cancelled");
  expect(await runs.waits()).toMatchObject({ waits: [waiting("cancelled")], total: 1 });
  const calls = readFileSync(join(cwd, "calls.log"), "utf8").trim().split("\n");
  expect(calls.slice(6)).toEqual(["pay approved", "pay first", "pay edited", "pay crash"]);

  await app.forget({ user: "u" });
  expect([await runs.waits(), await runs.decisions(), await runs.list()]).toMatchObject([
    { total: 0 },
    { total: 0 },
    { runs: [] },
  ]);
});
