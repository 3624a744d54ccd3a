import { appendFileSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, project, spawnCli, start, until, writeFiles } from "../support.js";
import { evaluate, inline, jsonl, lines, read } from "./support.js";

const NOTE = `import { appendFileSync, existsSync } from "node:fs";
  const note = (text) => appendFileSync("calls", text + "\\n");`;

/** Row 3 hangs in its second stage until the file `go` exists. */
const twoStages = () =>
  project({
    "conclave.yaml": `
      plugins: { first: ${inline("first")}, second: ${inline("second")} }
      agents: { main: { mode: pipeline, stages: [first, second] } }`,
    "first.mjs": `${NOTE} export default (n, ctx) => { note("first " + n); ctx.addUsage({ cost: 0.25 }); return n; }`,
    "second.mjs": `${NOTE} export default (n, ctx) => n === 3 && !existsSync("go")
      ? new Promise((_, fail) => { console.error("hanging"); setInterval(() => {}, 99).unref(); ctx.onAbort(fail); })
      : (note("second " + n), n * 2)`,
    rows: jsonl([1, 2, 3, 4, 5].map((q) => ({ q, a: q === 5 ? 0 : 2 * q, b: 2 * q }))),
  });
const ARGS = "--field q --expect a --concurrency 1 --out out.jsonl --json";

async function interrupted(signal: NodeJS.Signals) {
  const dir = twoStages();
  const { child, exited, printed } = spawnCli(["eval", "rows", ...ARGS.split(" ")], { cwd: dir });
  await printed(/hanging/);
  await until(() => lines(dir, "out.jsonl").length === 2);
  child.kill(signal);
  await exited;
  writeFiles(dir, { go: "" });
  return dir;
}

test.each(["SIGINT", "SIGKILL"] as const)("after %s it resumes, and repeats no finished call", async (signal) => {
  const dir = await interrupted(signal);
  const folder = join(dir, ".conclave/evaluations");
  appendFileSync(join(folder, readdirSync(folder)[0]!, "rows.jsonl"), '{"row":3,"li');
  const { json, stderr } = await evaluate(dir, `${ARGS} --resume`);
  expect(json, stderr).toMatchObject({ total: 5, correct: 4, calls: 10, usage: { cost: 1.25 } });
  expect(lines(dir, "calls").sort()).toEqual(
    ["first", "second"].flatMap((s) => [1, 2, 3, 4, 5].map((n) => `${s} ${n}`)),
  );
  expect(lines(dir, "out.jsonl").map((line) => JSON.parse(line))).toMatchObject(
    [1, 2, 3, 4, 5].map((input) => ({
      ...{ input, output: 2 * input, usage: { cost: 0.25 }, runId: expect.any(String) },
      scores: { answer: { pass: input < 5 } },
      toolCalls: [{ name: "first", input }, { name: "second" }],
    })),
  );
});

test("it does not resume with other options or other code, which would mix two evaluations", async () => {
  const dir = await interrupted("SIGINT");
  expect((await evaluate(dir, `${ARGS} --resume --trials 2`)).stderr).toMatch(/nothing to resume/);
  writeFiles(dir, { "first.mjs": "export default () => 0" });
  expect((await evaluate(dir, `${ARGS} --resume`)).stderr).toMatch(/cannot resume.*"first" has changed/);
});

test("--rescore scores the written rows by another column and scorer, and runs nothing", async () => {
  const dir = twoStages();
  writeFiles(dir, { go: "", "big.mjs": "export default ({ output }) => output > 2" });
  await evaluate(dir, ARGS);
  const { json, stderr } = await evaluate(
    dir,
    "--rescore --expect b --scorer number --scorer ./big.mjs --json",
    "out.jsonl",
  );
  expect(json, stderr).toMatchObject({
    correct: 4,
    scorers: [
      { name: "number", correct: 5 },
      { name: "big", correct: 4 },
    ],
  });
  expect(lines(dir, "calls")).toHaveLength(10);
});

const refunds = (files: Record<string, string> = {}) =>
  project({
    "conclave.yaml": `
      plugins: { refund: { use: ./refund.mjs, isolation: inline, approval: true }, pager: ${inline("pager")} }
      agents: { main: ${inline("main")} }`,
    "refund.mjs": `import { appendFileSync } from "node:fs";
      export default ({ order }, ctx) => (appendFileSync(ctx.dir + "/paid", order + "\\n"), "refunded " + order)`,
    "pager.mjs": `${NOTE} export default { on: { "wait.created": () => note("paged") } }`,
    "main.mjs": `export default async (text, ctx) => {
      if (text === "later") await ctx.sleep("1h");
      while (text === "for ever") await ctx.sleep("1h");
      const order = await ctx.question({ text: "Which order?", schema: { type: "number" } });
      return (await ctx.ask("refund", { order })).output ?? "declined";
    }`,
    ...files,
  });

test("waits are decided from the row, and staff see nothing of them", async () => {
  const dir = refunds({
    rows: "q,a,ok,order\nx,refunded 7,yes,7\nx,declined,no,8\nx,refunded 9,,9\nx,,yes,\nx,,yes,seven\nlater,refunded 1,yes,1\nfor ever,,yes,1\n",
  });
  const { json, stderr } = await evaluate(
    dir,
    "--field q --expect a --approve-field ok --answer-field order --make-approved-calls --json",
  );
  expect(json, stderr).toMatchObject({ correct: 3, failed: 4 });
  expect(json.mistakes.map(({ error }: any) => error.message)).toEqual(
    [/--approve-field/, /no answer to "Which order\?"/, /does not fit/, /sleeps/].map((each) =>
      expect.stringMatching(each),
    ),
  );
  expect(existsSync(join(dir, "calls"))).toBe(false);
  const { runs } = await start(join(dir, "conclave.yaml"), { defaultStore: "sqlite" });
  const seen = [
    (await runs.list()).runs,
    await runs.totals(),
    (await runs.waits()).waits,
    (await runs.decisions()).waits,
  ];
  expect([...seen, (await runs.waits({ kind: "timer" })).waits]).toEqual([[], [], [], [], []]);
});

test("in a conversation, a question is the row's output and the next row answers it", async () => {
  const dir = refunds({ rows: 'talk,q,a,ok\n1,x,Which order?,\n1,7,refunded 7,"{""output"": ""refunded 7""}"\n' });
  const { json } = await evaluate(dir, "--field q --expect a --approve-field ok --conversation-field talk --json");
  expect(json.mistakes).toEqual([]);
});

test("a router is scored by its label though its desk waits, and a handoff to people reaches no staff", async () => {
  const dir = refunds({
    "conclave.yaml": `
      plugins: { pager: ${inline("pager")} }
      agents:
        main: { mode: router, fallback: people, routes: { billing: { match: [refund] } } }
        billing: ${inline("main")}
        people: { use: human }`,
    "pager.mjs": `${NOTE} export default { on: { "handoff.opened": () => note("paged") } }`,
    rows: "talk,q,a\n,refund,billing\n,zzz,people\n1,zzz,people\n",
  });
  const { json } = await evaluate(dir, "--field q --expect a --conversation-field talk --json");
  expect([json.correct, json.mistakes, existsSync(join(dir, "calls"))]).toEqual([3, [], false]);
  const app = await start(join(dir, "conclave.yaml"), { defaultStore: "sqlite" });
  expect(await (await app.store()).list(["handoffs"])).toEqual([]);
});

test("a recorded run exports as a case that its agent passes, with its tool calls and decisions", async () => {
  const dir = refunds();
  const app = await start(join(dir, "conclave.yaml"), { defaultStore: "sqlite" });
  await app.disable("pager");
  const { runId } = await app.run("my money");
  await app.runs.answer(runId, 7);
  await app.runs.approve(runId);
  await app.close();
  const { stdout } = await cli(["cases"], { cwd: dir });
  expect(JSON.parse(stdout)).toMatchObject({
    expected: "refunded 7",
    tools: [{ name: "refund", input: { order: 7 } }],
  });
  writeFiles(dir, { rows: stdout });
  const args = "--field input --expect expected --approve-field approvals --answer-field answers --json";
  const { json } = await evaluate(dir, `${args} --scorer answer --scorer tools:{"expect":"tools"}`);
  expect([json, lines(dir, "paid")]).toMatchObject([{ total: 1, correct: 1 }, ["7"]]);
});

test("a yes in a row pays nothing, and the call still counts as made", async () => {
  const row = { q: "x", a: { approved: true }, ok: "yes", order: 7, tools: [{ name: "refund", input: { order: 7 } }] };
  const dir = refunds({ rows: jsonl([row, row]) });
  const args = '--field q --expect a --approve-field ok --answer-field order --scorer tools:{"expect":"tools"}';
  const { json, stderr } = await evaluate(dir, `${args} --scorer answer --json`);
  expect([json.correct, existsSync(join(dir, "paid")), stderr.match(/are not made/g)?.length]).toEqual([2, false, 1]);
});

test.each([
  ["--user", "ada"],
  ["--conversation", "c"],
  ["--run", "r"],
])("forget %s deletes the evaluations that hold the exported runs, and no other", async (...subject) => {
  const dir = project({
    "conclave.yaml": `agents: { main: ${inline("main")} }`,
    "main.mjs": "export default (text) => text",
    others: jsonl([{ input: "x", expected: "x", user: "bob", conversation: "d" }]),
  });
  await cli(["run", "private", "--user", "ada", "--conversation", "c", "--run-id", "r"], { cwd: dir });
  writeFiles(dir, { rows: (await cli(["cases"], { cwd: dir })).stdout });
  const folders = () => readdirSync(join(dir, ".conclave/evaluations"));
  await evaluate(dir, "--field input --expect expected --json", "others");
  const kept = folders();
  await evaluate(dir, "--field input --expect expected --json");
  expect(folders()).toHaveLength(2);
  await cli(["forget", ...subject], { cwd: dir });
  expect(folders()).toEqual(kept);
});

test("forgetting a conversation that a desk made deletes the evaluations that hold its opening message", async () => {
  const dir = project({
    "conclave.yaml": `
      store: sqlite
      agents:
        main: { mode: router, routes: { staff: { match: "." } } }
        staff: { use: human }`,
  });
  await cli(["run", "private", "--run-id", "r"], { cwd: dir });
  writeFiles(dir, { rows: (await cli(["cases"], { cwd: dir })).stdout });
  await evaluate(dir, "--field input --expect expected --json");
  const folders = () => readdirSync(join(dir, ".conclave/evaluations"));
  expect(folders()).toHaveLength(1);
  await cli(["forget", "--conversation", "run-r"], { cwd: dir });
  expect(folders()).toEqual([]);
});

test("a correction exports as a case with the label that staff gave", async () => {
  const dir = project({
    "conclave.yaml": `
      store: sqlite
      agents:
        main: { mode: router, routes: { billing: { examples: [my refund] }, shipping: { examples: [my parcel] } } }
        billing: ${inline("desk")}
        shipping: ${inline("desk")}`,
    "desk.mjs": "export default () => 1",
  });
  const run = (text: string) => cli(["run", text, "--json"], { cwd: dir });
  await run("my parcel");
  await cli(["correct", JSON.parse((await run("a refund of postage")).stdout).runId, "shipping"], { cwd: dir });
  const exported = async (...args: string[]) =>
    (await cli(["cases", ...args], { cwd: dir })).stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  const corrected = { input: "a refund of postage", expected: "shipping" };
  expect(await exported("--corrections")).toMatchObject([corrected]);
  expect(await exported()).toMatchObject([{ input: "my parcel", expected: "shipping" }, corrected]);
});

test("the baseline fails a build on a loss beyond chance or the margin, and lists what changed", async () => {
  const rows = Array.from({ length: 40 }, (_, q) => ({ q, a: q }));
  const dir = project({
    "conclave.yaml": `agents: { main: ${inline("main")}, slip: ${inline("main")}, fall: ${inline("main")} }`,
    "main.mjs": "export default (n, { name }) => (n < { main: 0, slip: 2, fall: 9 }[name] ? '<\\u0000&' : n)",
    rows: jsonl(rows),
    reversed: jsonl([{ q: 99, a: 99 }, ...rows.toReversed()]),
  });
  await evaluate(dir, "--field q --expect a --out base");
  const gate = (args: string) => evaluate(dir, `--field q --expect a --baseline base --json ${args}`, "reversed");
  expect(await gate("--agent slip")).toMatchObject({
    code: 0,
    json: { baseline: [{ lost: 2, p: 0.5, matched: 40, unmatched: 1, changed: [{ input: 1 }, { input: 0 }] }] },
  });
  expect((await gate("--agent slip --margin 4%")).code).toBe(1);
  const { code, stderr } = await gate("--agent fall --junit junit.xml --markdown summary.md");
  expect([code, stderr]).toEqual([1, "22.5% below the baseline: 9 lost and 0 gained\n"]);
  expect(read(dir, "summary.md")).toMatch(/Failed: 22.5% below.*9 of 9 rows that changed/s);
  const junit = read(dir, "junit.xml");
  expect([junit.match(/<testcase/g)?.length, junit.match(/<failure/g)?.length]).toEqual([42, 10]);
  expect(junit).toContain("got &#60;\ufffd&#38;");
});
