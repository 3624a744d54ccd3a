import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { cli, gate, project, spawnCli, start, until, writeFiles } from "../support.js";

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

describe("from the command line", () => {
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

  test("an approval is not spent on a changed variable, middleware or examples, but a key may be rotated", async () => {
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
    const changes = [
      [{}, { ACCOUNT: "live-account" }],
      [{ "guard.mjs": "export default () => 1" }],
      [{ "examples.csv": "text,label\nother,pay\n" }],
    ];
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

  test("forget reaches the plugins that keep data of their own, and fails if one cannot", async () => {
    const cwd = project({
      "conclave.yaml": "plugins:\n  crm: ./crm.mjs",
      "crm.mjs": 'export default { on: { "data.forgotten": ({ user }) => { throw new Error("locked " + user) } } }',
    });
    expect(await cli(["forget", "--user", "u"], { cwd })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('"crm" could not forget: locked u'),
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
});

describe("from the library", () => {
  function counted(agents: Record<string, any>, top = {}) {
    const calls: string[] = [];
    const wrap = ([name, use]: [string, any]) => [
      name,
      typeof use === "function" ? (input: unknown, ctx: any) => calls.push(name) && use(input, ctx) : use,
    ];
    return start({ record: true, ...top, agents: Object.fromEntries(Object.entries(agents).map(wrap)) }).then((app) =>
      Object.assign(app, { calls }),
    );
  }
  const failsFirst =
    (times = 1) =>
    (input: unknown) =>
      times-- > 0 ? Promise.reject(new Error("flaky")) : input;

  test("a run id that has run gives the same Result, and is refused for another request", async () => {
    const app = await counted({ main: () => Math.random() });
    const first = await app.run(1, { runId: "r" });
    expect([await app.run(1, { runId: "r" }), app.calls]).toEqual([first, ["main"]]);
    expect(await app.run(2, { runId: "r" })).toMatchObject({ error: { code: "CONFLICT" } });
  });

  test("resuming a failed run tries only what failed, under the same idempotency key, with usage and state kept", async () => {
    const keys: string[] = [];
    const flaky = failsFirst();
    const app = await counted({
      main: { mode: "pipeline", stages: ["first", "second"] },
      first: (_: unknown, ctx: any) => ctx.addUsage({ inputTokens: 7 }) ?? ctx.state.set("k", 1),
      second: (_: unknown, ctx: any) => keys.push(ctx.idempotencyKey) && flaky(ctx.state.shared()),
    });
    expect((await app.run(1, { runId: "r" })).ok).toBe(false);
    expect(await app.runs.resume("r")).toMatchObject({ output: { first: { k: 1 } }, usage: { inputTokens: 7 } });
    expect([app.calls, new Set(keys).size]).toEqual([["first", "second", "second"], 1]);
  });

  test("a step that succeeded on its second try, or was fallen back from, is not tried again", async () => {
    const main = async (_: unknown, ctx: any) => [
      await ctx.request("flaky", 1).catch(() => ctx.request("flaky", 1)),
      await ctx.request("down", 2).catch(() => ctx.request("spare")),
      await ctx.request("spare", null, { approval: true }),
    ];
    const app = await counted({ main, flaky: failsFirst(), down: failsFirst(), spare: () => "spare" });
    await app.run(1, { runId: "r" });
    app.calls.length = 0;
    expect([await app.runs.approve("r"), app.calls]).toMatchObject([
      { output: [1, "spare", "spare"] },
      ["main", "spare"],
    ]);
  });

  test("a step records only the state that it wrote", async () => {
    const main = async (_: unknown, ctx: any) => {
      for (const key of ["a", "__proto__", "c"]) await ctx.request("note", key);
      return ctx.state.shared();
    };
    const app = await counted({ main, note: (key: string, ctx: any) => ctx.state.set(key, 1) });
    expect(JSON.stringify(await app.request("main", 1, { runId: "r" }))).toBe('{"note":{"a":1,"__proto__":1,"c":1}}');
    const steps = await (await app.store()).list(["run", "r", "steps"]);
    expect((steps.at(-1) as any).value.state).toEqual({ note: { c: 1 } });
  });

  test("the same call made twice is two steps", async () => {
    let n = 0;
    const main = async (_: unknown, ctx: any) => [
      await ctx.request("next"),
      await ctx.request("next"),
      await ctx.request("gated"),
    ];
    const app = await counted({ main, next: () => ++n, gated: { use: () => n, approval: true } });
    await app.run(1, { runId: "r" });
    expect(await app.runs.approve("r")).toMatchObject({ output: [1, 2, 2] });
  });

  test("parallel approvals have their own ids, and each is decided once", async () => {
    const stages = [
      { id: "x", agent: "pay", needs: [], approval: true },
      { id: "y", agent: "pay", needs: [], approval: true },
      { agent: "end", needs: ["x", "y"] },
    ];
    const app = await counted({ main: { mode: "pipeline", stages }, pay: () => "paid", end: (all: unknown) => all });
    await app.run(1, { runId: "r" });
    expect((await app.runs.list({ status: "paused" })).runs).toMatchObject([{ id: "r" }]);
    const [x, y] = await app.runs.approvals("r");
    await expect(app.runs.approve("r")).rejects.toThrow(/several approvals/);
    expect(await app.runs.approve(x!.id)).toMatchObject({
      error: { code: "PAUSED" },
      details: { approvals: [{ id: y!.id }] },
    });
    await expect(app.runs.approve(x!.id, { reject: true })).rejects.toThrow(/already been decided/);
    expect(await app.runs.approve(y!.id, { reject: true, reason: "too much" })).toMatchObject({
      error: { code: "REJECTED", message: expect.stringContaining("too much") },
    });
    expect([app.calls, (await app.runs.list({ status: "paused" })).runs]).toEqual([["pay"], []]);
  });

  test("a plugin that swallows the pause cannot finish the run, and an unrecorded run cannot skip the approval", async () => {
    const app = await counted({
      main: (_: unknown, ctx: any) => ctx.request("pay").catch(() => "done"),
      pay: { use: () => "paid", approval: true },
    });
    expect(await app.run(1)).toMatchObject({ error: { code: "PAUSED" } });
    expect(await app.run(1, { agent: "pay", record: false })).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
  });

  test("a notify cannot wait for approval, and says so", async () => {
    const app = await counted({
      main: (_: unknown, ctx: any) => ctx.notify("pay"),
      pay: { use: () => 1, approval: true },
    });
    await app.run(1);
    await until(() => app.logs.some(({ msg }) => msg.includes("a notify or an event cannot wait")));
  });

  test("forgetting a user stops their runs, recorded or not, before it deletes", async () => {
    const [entered, release] = [gate(), gate()];
    const main = (_: unknown, ctx: any) =>
      entered.open() ?? release.then(() => ctx.service("store").put(["users", "u"], "k", 1));
    const app = await counted({ main });
    const runs = [false, true].map((record) => app.run(1, { user: "u", conversation: "c", record }));
    await entered;
    await app.forget({ user: "u" });
    release.open();
    expect((await Promise.all(runs)).map(({ ok }) => ok)).toEqual([false, false]);
    expect([await (await app.store()).list(["users", "u"]), (await app.runs.list()).runs]).toEqual([[], []]);
  });

  test("a replay calls no tool, and says when the record has no reply", async () => {
    const app = await counted({
      main: { mode: "pipeline", stages: ["dice"] },
      dice: () => Math.random(),
      other: () => 1,
    });
    const result = await app.run(1, { runId: "r" });
    expect([await app.runs.replay("r"), app.calls]).toEqual([result, ["dice"]]);
    await app.configure("main", { stages: ["other"] });
    expect(await app.runs.replay("r")).toMatchObject({
      error: { message: expect.stringContaining('no recorded reply from "other"') },
    });
  });

  test("runs are listed by page and status, cancelled and deleted", async () => {
    const entered = gate();
    const app = await counted({ main: (n: number) => (n ? n : new Promise(() => entered.open())) });
    for (const n of [1, 2]) await app.run(n, { runId: `r${n}` });
    const stuck = app.run(0, { runId: "r0" });
    await entered;
    const page = await app.runs.list({ limit: 2 });
    expect([page.runs, (await app.runs.list({ after: page.next })).runs]).toMatchObject([
      [{ id: "r0", status: "running" }, { id: "r2" }],
      [{ id: "r1" }],
    ]);
    await expect(app.runs.delete("r0")).rejects.toThrow(/cancel it first/);
    expect([await app.runs.cancel("r0"), await stuck]).toMatchObject([true, { error: { code: "CANCELLED" } }]);
    await app.runs.delete("r1");
    expect((await app.runs.list({ status: "done" })).runs).toMatchObject([{ id: "r2" }]);
  });

  test("retention deletes old runs, but none that is waiting", async () => {
    const app = await counted({ main: () => 1, gated: { use: () => 1, approval: true } }, { retention: "1ms" });
    await app.run(1, { runId: "waiting", agent: "gated" });
    await app.run(1, { runId: "old" });
    await until(() =>
      app.run(1).then(() =>
        app.runs.get("old").then(
          () => false,
          () => true,
        ),
      ),
    );
    expect((await app.runs.get("waiting")).status).toBe("paused");
  });

  test("forgetting reads no other user's runs, and leaves no trace of the user", async () => {
    const app = await counted({ main: () => 1 });
    for (let n = 0; n < 20; n++) await app.run(1, { user: "other", runId: `other${n}` });
    await app.run(1, { user: "u", conversation: "c", runId: "own" });
    expect((await app.run(1, { user: "u", runId: "other0" })).ok).toBe(false);
    const store = await app.store();
    const [list, get] = [vi.spyOn(store, "list"), vi.spyOn(store, "get")];
    await app.forget({ user: "u" });
    expect(list).not.toHaveBeenCalledWith(["runs"], expect.anything());
    expect(get.mock.calls.map(([, key]) => key)).toEqual(["own", "other0"]);
    expect([await store.list(["runs-of", "user", "u"]), await store.list(["runs-of", "conversation", "c"])]).toEqual([
      [],
      [],
    ]);
    expect((await app.runs.list()).runs).toHaveLength(20);
  });

  test("a run that another process forgets leaves no later step behind", async () => {
    const [entered, release, dir] = [gate(), gate(), project()];
    const agents = { main: { mode: "pipeline", stages: ["slow"] }, slow: () => entered.open() ?? release };
    const [app, other] = [
      await start({ store: "sqlite", agents }, { dir }),
      await start({ store: "sqlite", agents }, { dir }),
    ];
    const result = app.run("private", { user: "u", runId: "r" });
    await entered;
    await other.forget({ user: "u" });
    release.open();
    expect(await result).toMatchObject({ error: { code: "CONFLICT" } });
    expect(await (await other.store()).list(["run", "r", "steps"])).toEqual([]);
  });

  test("forgetting a conversation or a user deletes their memories and runs, and nobody else's", async () => {
    const space = (user: string, conversation: string) => ["users", user, conversation, "notes"];
    const app = await counted({
      main: (_: unknown, ctx: any) => ctx.service("store").put(space(ctx.user, ctx.conversation), "k", 1),
    });
    const pairs = [
      ["u", "c"],
      ["v", "c"],
      ["u", "d"],
      ["v", "d"],
    ] as const;
    for (const [user, conversation] of pairs) await app.run(1, { user, conversation, runId: user + conversation });
    await app.forget({ conversation: "c" });
    await app.forget({ user: "u" });
    const store = await app.store();
    expect(await store.list(["speakers", "d"])).toMatchObject([{ key: "v" }]);
    expect(
      await Promise.all(
        pairs.map(async ([user, conversation]) => (await store.get(space(user, conversation), "k")) !== null),
      ),
    ).toEqual([false, false, false, true]);
    expect((await app.runs.list()).runs).toMatchObject([{ id: "vd" }]);
  });
});
