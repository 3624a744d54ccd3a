import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, project, spawnCli, until, writeFiles } from "../support.js";

/** Notes each call in calls.log, and hangs on the input named in HANG. */
const STEP = `import { appendFileSync } from "node:fs";
export default async (input, ctx) => {
  const call = ctx.name + " " + JSON.stringify(input);
  appendFileSync(ctx.dir + "/calls.log", call + "\\n");
  if (process.env.HANG === call) await new Promise(() => {});
  return ctx.name === "split" ? input.split(",") : [input].flat().join("+") + "!";
};`;
const YAML = `plugins:
  split: &step { use: ./step.mjs, isolation: inline }
  a: *step
  b: *step
  join: *step
agents:
  main: { mode: pipeline, stages: [split, { agent: inner, each: true, concurrency: 1 }, join] }
  inner: { mode: pipeline, stages: [a, b] }`;

function scratch(more = {}) {
  const cwd = project({ "conclave.yaml": YAML, "step.mjs": STEP, "calls.log": "", ...more });
  const calls = () => readFileSync(join(cwd, "calls.log"), "utf8").trim().split("\n");
  const hangAt = async (call: string, args: string[]) => {
    const running = spawnCli(args, { cwd, env: { HANG: call } });
    await until(() => calls().includes(call));
    return running;
  };
  const killAt = async (call: string, args: string[]) => {
    const { child, exited } = await hangAt(call, args);
    child.kill("SIGKILL");
    await exited;
  };
  return { cwd, calls, hangAt, killAt };
}

test("after SIGKILL, resume runs no finished step again, inside nested modes and each", async () => {
  const { cwd, calls, killAt } = scratch();
  await killAt('b "y!"', ["run", "x,y", "--run-id", "r"]);
  expect(JSON.parse((await cli(["runs", "--json"], { cwd })).stdout)).toMatchObject([
    { id: "r", status: "interrupted" },
  ]);
  expect((await cli(["trace", "r"], { cwd })).stdout).toMatch(/inner +unfinished\n +└─ a /);

  expect(await cli(["resume", "r"], { cwd })).toMatchObject({ code: 0, stdout: "x!!+y!!!\n" });
  expect(calls()).toEqual(['split "x,y"', 'a "x"', 'b "x!"', 'a "y"', 'b "y!"', 'b "y!"', 'join ["x!!","y!!"]']);
  expect((await cli(["trace", "r"], { cwd })).stdout.trim().split("\n")).toHaveLength(9);
  expect(await cli(["replay", "r"], { cwd })).toMatchObject({ code: 0, stdout: "x!!+y!!!\n" });
  expect(calls()).toHaveLength(7);
});

test("a changed definition is told, not mixed in, unless forced", async () => {
  const { cwd, killAt } = scratch();
  await killAt('b "x!"', ["run", "x", "--run-id", "r"]);
  writeFiles(cwd, { "conclave.yaml": YAML.replace("[a, b]", "[a, b, join]") });
  expect(await cli(["resume", "r"], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('the definition of "inner" has changed'),
  });
  writeFiles(cwd, { "conclave.yaml": YAML, "step.mjs": `${STEP}// edited` });
  expect((await cli(["resume", "r"], { cwd })).stderr).toContain('"split"');
  expect(await cli(["resume", "r", "--force"], { cwd })).toMatchObject({ code: 0, stdout: "x!!!\n" });
});

test("two resumes of one run cannot both proceed", async () => {
  const { cwd, calls, killAt, hangAt } = scratch();
  await killAt('a "x"', ["run", "x", "--run-id", "r"]);
  await hangAt('b "x!"', ["resume", "r"]);
  expect(await cli(["resume", "r"], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("already running"),
  });
  expect(calls().filter((call) => call.startsWith("b "))).toHaveLength(1);
});

test("a killed batch resumes into a whole output, in order", async () => {
  const { cwd, calls, killAt } = scratch({ "rows.csv": "text\np\nq\nr\n" });
  await killAt('b "q!"', [
    "run",
    "--batch",
    "rows.csv",
    "--field",
    "text",
    "--concurrency",
    "1",
    "--out",
    "out.jsonl",
    "--run-id",
    "batch",
  ]);
  expect((await cli(["resume", "batch"], { cwd })).code).toBe(0);
  const outputs = readFileSync(join(cwd, "out.jsonl"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).output);
  expect(outputs).toEqual(["p!!!", "q!!!", "r!!!"]);
  expect(calls().filter((call, i, all) => all.indexOf(call) !== i)).toEqual(['b "q!"']);
  writeFiles(cwd, { "rows.csv": "text\nother\n" });
  expect((await cli(["resume", "batch"], { cwd })).stderr).toMatch(/rows.csv has changed/);
});

test("a batch keeps its agent, its file and its one process", async () => {
  const { cwd, hangAt } = scratch({ "rows.csv": "text\np\nq\n", "other.csv": "text\nz\n" });
  const args = ["--field", "text", "--concurrency", "1", "--json", "--run-id", "batch"];
  const { child, exited } = await hangAt('a "p"', ["run", "--batch", "rows.csv", ...args]);
  expect((await cli(["resume", "batch"], { cwd })).stderr).toContain("batch batch is already running");
  child.kill("SIGKILL");
  await exited;
  expect((await cli(["run", "--batch", "other.csv", ...args], { cwd })).stderr).toContain("other.csv has changed");
  writeFiles(cwd, { "conclave.yaml": `entry: a\n${YAML}` });
  expect((await cli(["resume", "batch"], { cwd })).stdout.match(/"output":"\w!*"/g)).toEqual([
    '"output":"p!!!"',
    '"output":"q!!!"',
  ]);
});

test("an approval is not spent on a changed variable or middleware of its plugin, but a key may be rotated", async () => {
  const files = {
    "conclave.yaml": `plugins:
  pay: { use: ./step.mjs, isolation: inline, approval: true, middleware: [./guard.mjs], config: { account: "\${ACCOUNT}", apiKey: "\${KEY}" } }
agents:
  main: { mode: router, examples: { file: examples.csv, text: text, label: label }, routes: { pay: { match: [x] } } }`,
    "guard.mjs": "export default (input, ctx) => ctx.next(input)",
    "examples.csv": "text,label\npay me,pay\n",
  };
  const { cwd } = scratch(files);
  const env = { ACCOUNT: "test-account", KEY: "first-key" };
  await cli(["run", "x", "--run-id", "r"], { cwd, env });
  const changes = [[{}, { ACCOUNT: "live-account" }], [{ "guard.mjs": "export default () => 1" }]];
  for (const [edits, variables] of changes as any) {
    writeFiles(cwd, { ...files, ...edits });
    expect((await cli(["approve", "r"], { cwd, env: { ...env, ...variables } })).stderr).toContain("has changed");
  }
  writeFiles(cwd, files);
  expect(await cli(["approve", "r"], { cwd, env: { ...env, KEY: "second-key" } })).toMatchObject({
    code: 0,
    stdout: "x!\n",
  });
});

test("Ctrl-C cancels a run, which can then be resumed", async () => {
  const { cwd, hangAt } = scratch();
  const { child, exited } = await hangAt('b "x!"', ["run", "x", "--run-id", "r"]);
  child.kill("SIGINT");
  expect(await exited).toMatchObject({ code: 1, stderr: expect.stringContaining("CANCELLED") });
  expect((await cli(["resume", "r"], { cwd })).stdout).toBe("x!!!\n");
});

test("a pause for approval survives a restart", async () => {
  const { cwd, calls } = scratch({ "conclave.yaml": YAML.replace("[a, b]", "[a, { agent: b, approval: true }]") });
  const paused = JSON.parse((await cli(["run", "x", "--json"], { cwd })).stdout);
  expect(paused).toMatchObject({ error: { code: "PAUSED" }, details: { approvals: [{ plugin: "b", input: "x!" }] } });
  expect(await cli(["approve", paused.details.approvals[0].id], { cwd })).toMatchObject({
    code: 0,
    stdout: "x!!!\n",
  });
  expect(calls()).toHaveLength(4);
});

test("runs in one conversation take turns across processes, and a killed holder frees its turn", async () => {
  const { cwd, calls, hangAt } = scratch();
  const holder = await hangAt('a "first"', ["run", "first", "--agent", "a", "--conversation", "c"]);
  const waiter = spawnCli(["run", "second", "--agent", "a", "--conversation", "c"], { cwd });
  await waiter.printed(/^run /);
  await cli(["run", "elsewhere", "--agent", "a", "--conversation", "d"], { cwd });
  expect(calls()).toEqual(['a "first"', 'a "elsewhere"']);
  holder.child.kill("SIGKILL");
  expect(await waiter.exited).toMatchObject({ code: 0, stdout: "second!\n" });
});
