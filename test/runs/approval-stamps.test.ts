import { describe, expect, onTestFinished, test } from "vitest";
import { startNats } from "../nats/server.js";
import { deployment } from "../nats/support.js";
import { cli, project, until, writeFiles } from "../support.js";

const paying = (factor: number) => ({ "pay.mjs": `export default ({ amount }) => "paid " + amount * ${factor}` });
const CHANGED = 'the definition of "pay" has changed';

describe.each([
  ["its caller", true],
  ["its worker", { when: { amount: { gt: 100 } } }],
])("a plugin on a worker, whose approval %s asks for", (_, approval) => {
  async function paused() {
    const server = await startNats();
    onTestFinished(server.stop);
    const plugins = { pay: { use: "./pay.mjs", group: "bank", approval } };
    const agents = { main: { mode: "pipeline", stages: ["pay"] } };
    const team = deployment({ nats: server.fresh(), plugins, agents }, paying(1));
    const worker = await team.worker("bank");
    const app = await team.front();
    await app.run({ amount: 500 }, { runId: "r" });
    worker.child.kill("SIGTERM");
    await worker.exited;
    return { team, app };
  }

  test("is approved on another worker with the same code", async () => {
    const { team, app } = await paused();
    await team.worker("bank");
    expect(await app.runs.approve("r")).toMatchObject({ output: "paid 500" });
  });

  test("is not approved on new code without force", async () => {
    const { team, app } = await paused();
    writeFiles(team.dir, paying(2));
    await team.worker("bank");
    await app.cluster?.workers();
    await expect(app.runs.approve("r")).rejects.toThrow(CHANGED);
    expect(await app.runs.approve("r", { force: true })).toMatchObject({ output: "paid 1000" });
  });

  test("does not run on new code that starts after the decision", async () => {
    const { team, app } = await paused();
    const approving = app.runs.approve("r");
    await until(async () => (await app.runs.decisions({})).total);
    writeFiles(team.dir, paying(2));
    await team.worker("bank");
    expect(await approving).toMatchObject({ error: { code: "CONFLICT", message: expect.stringContaining(CHANGED) } });
    expect(await app.runs.resume("r", { force: true })).toMatchObject({ output: "paid 1000" });
  });
});

test("a command on a worker is not approved after a change to a file that its script loads", async () => {
  const server = await startNats();
  onTestFinished(server.stop);
  const config = { command: "sh", args: ["job/pay.sh"] };
  const plugins = { pay: { use: "command", config, group: "bank", approval: true, permissions: { read: ["./job"] } } };
  const agents = { main: { mode: "pipeline", stages: ["pay"] } };
  const files = { "job/pay.sh": ". job/fee.sh; echo $fee", "job/fee.sh": "fee=1" };
  const team = deployment({ nats: server.fresh(), plugins, agents }, files);
  const worker = await team.worker("bank");
  const app = await team.front();
  await app.run({}, { runId: "r" });
  worker.child.kill("SIGTERM");
  await worker.exited;
  writeFiles(team.dir, { "job/fee.sh": "fee=2" });
  await team.worker("bank");
  await app.cluster?.workers();
  await expect(app.runs.approve("r")).rejects.toThrow(CHANGED);
  expect(await app.runs.approve("r", { force: true })).toMatchObject({ output: 2 });
});

describe("a plugin that reads its account from a variable", () => {
  async function paused(code = "export default () => 'paid from ' + process.env.ACCOUNT") {
    const cwd = project({
      "conclave.yaml": `
        plugins:
          pay: { use: ./pay.mjs, approval: true, permissions: { env: [ACCOUNT, BANK_KEY] } }
        agents:
          main: { mode: pipeline, stages: [pay] }`,
      "pay.mjs": code,
    });
    const run = (args: string[], env = {}) => cli(args, { cwd, env: { ACCOUNT: "test", BANK_KEY: "first", ...env } });
    await run(["run", "go", "--run-id", "r"]);
    return { cwd, run };
  }

  test("is not approved for another account without force", async () => {
    const { run } = await paused();
    const live = { ACCOUNT: "live" };
    expect((await run(["approve", "r"], live)).stderr).toContain('a variable that is granted to "pay" has changed');
    expect(await run(["approve", "r", "--force"], live)).toMatchObject({ code: 0, stdout: "paid from live\n" });
  });

  test("is approved after its key is rotated", async () => {
    const { run } = await paused();
    expect(await run(["approve", "r"], { BANK_KEY: "second" })).toMatchObject({ stdout: "paid from test\n" });
  });

  test("does not try a failed approved call again on new code without force", async () => {
    const { cwd, run } = await paused("export default () => { throw new Error('the bank is down') }");
    await run(["approve", "r"]);
    writeFiles(cwd, { "pay.mjs": "export default () => 'paid double'" });
    expect(await run(["resume", "r"])).toMatchObject({ code: 1, stderr: expect.stringContaining(CHANGED) });
    expect(await run(["resume", "r", "--force"])).toMatchObject({ code: 0, stdout: "paid double\n" });
  });
});
