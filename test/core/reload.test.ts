import { describe, expect, test } from "vitest";
import { gate, project, start, startProject, until, writeFiles } from "../support.js";

describe.each(["inline", "process"])("with %s plugins", (isolation) => {
  const yaml = (greeting: string) => `agents:
  main: { use: ./main.ts, isolation: ${isolation}, config: { greeting: ${greeting} } }
  counter: { use: ./counter.mjs, isolation: ${isolation}, concurrency: serial }`;
  const files = {
    "conclave.yaml": yaml("hello"),
    "main.ts":
      'import { name } from "./name.ts"; export default (_: unknown, ctx: any) => `${ctx.config.greeting} ${name}`',
    "name.ts": 'export const name: string = "one"',
    "counter.mjs": "let count = 0; export default () => ++count",
  };

  test("only what changed is replaced, imported files included", async () => {
    const app = await startProject(files);
    expect([await app.request("main"), await app.request("counter")]).toEqual(["hello one", 1]);
    expect(await app.reload()).toEqual({ added: [], replaced: [], removed: [] });
    writeFiles(app.dir, { "name.ts": 'export const name = "two"' });
    expect(await app.reload()).toEqual({ added: [], replaced: ["main"], removed: [] });
    expect(await app.request("main")).toBe("hello two");
    writeFiles(app.dir, { "conclave.yaml": yaml("hi") });
    await app.reload();
    expect([await app.request("main"), await app.request("counter")]).toEqual(["hi two", 2]);
  });

  test("a serial plugin that loads its state in setup sees what the old version's last call saved", async () => {
    const code = (version: number) => `// ${version}
      export default { setup: async (ctx) => ({ count: await ctx.request("disk") }),
        async execute(_, ctx) { await ctx.request("gate"); return ctx.request("disk", ++ctx.self.count); } };`;
    let saved = 0;
    const [entered, release] = [gate(), gate()];
    const dir = project({ "counter.mjs": code(1) });
    const main = { use: "./counter.mjs", isolation, concurrency: "serial", permissions: { call: ["*"] } };
    const disk = (count: number | null) => (saved = count ?? saved);
    const app = await start({ agents: { main, disk, gate: () => entered.open() ?? release } }, { dir });
    const calls = [app.request("main"), app.request("main")];
    await entered;
    writeFiles(dir, { "counter.mjs": code(2) });
    expect(await app.reload()).toMatchObject({ replaced: ["main"] });
    release.open();
    expect([...(await Promise.all(calls)), await app.request("main")]).toEqual([1, 2, 3]);
  });

  test.each(["remove", "disable"] as const)("a dependent's dispose still reaches what is taken by %s", async (how) => {
    const code =
      'export default { dependencies: { db: "*" }, execute() {}, dispose: (ctx) => ctx.service("rows").save(1) };';
    const saved: unknown[] = [];
    const db = { setup: (ctx: any) => ctx.provide("rows", { save: (row: unknown) => saved.push(row) }) };
    const main = { use: "./p.mjs", isolation, permissions: { call: ["db"] } };
    const app = await start({ plugins: { db, main } }, { dir: project({ "p.mjs": code }) });
    await app.run(1);
    await app[how]("db");
    expect(saved).toEqual([1]);
    expect(await app.run(1, { agent: "db" })).toMatchObject({ ok: false });
  });

  test.each([
    ["name.ts", "export const name = ;"],
    ["main.ts", "export default { setup() { throw new Error('no') }, execute: () => 'new' }"],
    ["conclave.yaml", "agents: [unclosed"],
    ["conclave.yaml", "store: sqlite"],
  ])("a broken %s (%s) is reported, and the old version keeps serving", async (file, text) => {
    const app = await startProject(files);
    await app.request("main");
    writeFiles(app.dir, { [file]: text });
    await expect(app.reload()).rejects.toHaveProperty("code");
    expect(await app.request("main")).toBe("hello one");
  });
});

test("calls in flight finish on the old version, which is disposed only then", async () => {
  const [release, events] = [gate(), [] as string[]];
  const old = { execute: () => release.then(() => "old"), dispose: () => events.push("disposed") };
  const app = await start({ agents: { main: { use: old, warm: true } } });
  const slow = app.request("main");
  await app.configure("main", { use: () => "new" });
  expect([await app.request("main"), events]).toEqual(["new", []]);
  release.open();
  expect(await slow).toBe("old");
  await until(() => events.length);
});

test("a call that outlasts drain is cancelled", async () => {
  const app = await start({ drain: "20ms", agents: { main: { use: () => new Promise(() => {}), warm: true } } });
  const stuck = app.run(1);
  await app.configure("main", { use: () => "new" });
  expect(await stuck).toMatchObject({ error: { code: "CANCELLED" } });
});

test("a serial plugin never runs twice at once across a reload, and waiting calls get the new version", async () => {
  const release = gate();
  let newCalls = 0;
  const app = await start({
    agents: { main: { use: () => release.then(() => newCalls), concurrency: "serial", warm: true } },
  });
  const calls = [app.request("main"), app.request("main")];
  await app.configure("main", { use: () => ++newCalls && "new", concurrency: "serial" });
  calls.push(app.request("main"));
  release.open();
  expect(await Promise.all(calls)).toEqual([0, "new", "new"]);
});

describe("a serial plugin that is set up again after a reload", () => {
  async function renewing(setup: (ctx: any, count: number) => unknown) {
    const release = gate();
    let count = 0;
    const settings = { concurrency: "serial", warm: true, timeout: 300, grace: 10 };
    const app = await start({ agents: { main: { use: () => release, ...settings } } });
    const runs = [1, 2, 3].map((n) => app.run(n));
    const use = { setup: (ctx: any) => setup(ctx, ++count), on: { hello() {} }, execute: (n: number) => n };
    await app.configure("main", { use });
    release.open();
    return { app, results: (await Promise.all(runs)).slice(1) };
  }

  test("loses no call to a slow setup, or to one that waits for its own event", async () => {
    const { results } = await renewing(async (ctx, count) => {
      if (count === 2) await ctx.emitAndWait("hello").then(() => new Promise((done) => setTimeout(done, 700)));
    });
    expect(results).toMatchObject([{ output: 2 }, { output: 3 }]);
  });

  test("is marked failed, and tried again ever later, if that setup fails", async () => {
    const { app, results } = await renewing((_, count) => count > 1 && Promise.reject(new Error("no disk")));
    expect(results).toMatchObject([{ error: { message: expect.stringContaining("no disk") } }, { ok: false }]);
    expect(app.plugin("main")?.state).toBe("failed");
  });
});

test("a plugin that another's config names cannot be removed", async () => {
  const app = await start({ agents: { main: { mode: "pipeline", stages: ["step"] }, step: () => 1 } });
  await expect(app.remove("step")).rejects.toThrow('agents.main: there is no plugin or agent "step"');
  expect(await app.request("main")).toBe(1);
});

test("200 reloads under steady load lose no call and leave no listener or timer", async () => {
  const use = {
    setup(ctx: any) {
      ctx.every(1000, () => {});
      ctx.on("ping", () => heard++);
    },
    execute: (n: number) => new Promise(setImmediate).then(() => n),
  };
  let [heard, isOver, answered] = [0, false, 0];
  const app = await start({
    agents: { main: { use, warm: true }, ping: (_: unknown, ctx: any) => ctx.emitAndWait("ping") },
  });
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
  const before = timers();
  const load = Array.from({ length: 8 }, async () => {
    for (let n = 0; !isOver; n++, answered++) expect(await app.request("main", n)).toBe(n);
  });
  for (let round = 0; round < 200; round++) {
    await app.configure("main", { config: { round } });
    await new Promise(setImmediate);
  }
  isOver = true;
  await Promise.all(load);
  await app.request("ping");
  expect([heard, answered > 200, timers() <= before]).toEqual([1, true, true]);
});

test("a call in flight keeps the middleware that it arrived with", async () => {
  const release = gate();
  const slow = (input: unknown, ctx: any) => release.then(() => ctx.next(input));
  const app = await start({
    plugins: { slow, guard: () => "guarded", main: { use: () => "bare", middleware: ["slow", "guard"] } },
  });
  const call = app.request("main");
  await app.configure("main", { middleware: ["guard"] });
  release.open();
  expect(await call).toBe("guarded");
});

test("a new version is set up against the new versions of what it calls", async () => {
  const files = (n: number) => ({
    "db.mjs": `export default { version: "${n}.0.0", execute: () => ${n} }`,
    "main.mjs": `export default { dependencies: { db: "^${n}" }, setup: (ctx) => ctx.request("db"), execute: (_, ctx) => ctx.self }`,
  });
  const app = await startProject({
    "conclave.yaml": "plugins:\n  db: ./db.mjs\n  main: { use: ./main.mjs, permissions: { call: [db] } }",
    ...files(1),
  });
  expect(await app.request("main")).toBe(1);
  writeFiles(app.dir, files(2));
  await app.reload();
  expect(await app.request("main")).toBe(2);
});

test("a removed plugin serves the calls in its queue and the runs that began before, but no new run", async () => {
  const [entered, release] = [gate(), gate()];
  const wait = (n: number) => entered.open() ?? release.then(() => n);
  const app = await start({
    plugins: {
      wait: { use: wait, concurrency: "serial" },
      last: (n: number) => -n,
      main: { mode: "pipeline", stages: ["wait", "last"] },
    },
  });
  const runs = [app.request("main", 1), app.request("main", 2)];
  await entered;
  await app.configure("main", { stages: ["wait"] });
  await app.remove("last");
  expect(await app.run(1, { agent: "last" })).toMatchObject({ error: { code: "NOT_FOUND" } });
  await app.remove("main");
  await app.remove("wait");
  release.open();
  expect(await Promise.all(runs)).toEqual([-1, -2]);
});

test("replacing a serial plugin that hangs brings it back", async () => {
  const app = await start({
    drain: "10ms",
    agents: { main: { use: () => new Promise(() => {}), concurrency: "serial", warm: true } },
  });
  await app.run(1, { timeout: 5 });
  await app.configure("main", { use: () => "mended" });
  expect(await app.request("main")).toBe("mended");
});

test("close disposes a version that is still draining", async () => {
  let disposed = 0;
  const use = { execute: () => new Promise(() => {}), dispose: () => new Promise(setImmediate).then(() => disposed++) };
  const app = await start({ drain: "1h", agents: { main: { use, warm: true } } });
  void app.run(1);
  await app.configure("main", { use: () => 1 });
  await app.close({ drain: 0 });
  expect(disposed).toBe(1);
});

test("changing a plugin's code keeps its other settings", async () => {
  const app = await start({ agents: { main: { use: () => "old", approval: true } } });
  await app.configure("main", { use: () => "new" });
  expect(await app.run(1)).toMatchObject({ error: { code: "PAUSED" } });
});

test("a refused reload does not stand in the way of later changes, and a new log level takes effect", async () => {
  const yaml = "agents:\n  main: calculator\n";
  const app = await startProject({ "conclave.yaml": yaml });
  writeFiles(app.dir, { "conclave.yaml": `${yaml}typo: 1` });
  await expect(app.reload()).rejects.toThrow(/typo/);
  await app.enable("main");
  writeFiles(app.dir, { "conclave.yaml": `${yaml}logLevel: debug` });
  await app.reload();
  await app.run("1+1");
  expect(app.logs.at(-1)).toMatchObject({ msg: "call finished" });
});
