import { expect, test, vi } from "vitest";
import { cli, gate, project, start, until } from "../support.js";
import { counted } from "./counted.js";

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

test("forgetting a user stops their run in another process, so that it stores nothing more", async () => {
  const [entered, release, dir] = [gate(), gate(), project()];
  const remember = (_: unknown, ctx: any) => ctx.service("store").put(["users", "u"], "k", 1);
  const slow = () => entered.open() ?? release;
  const config = {
    store: "sqlite",
    agents: { main: { mode: "pipeline", stages: ["slow", "remember"] }, slow, remember },
  };
  const [app, other] = [await start(config, { dir }), await start(config, { dir })];
  const result = app.run("private", { user: "u" });
  await entered;
  await other.forget({ user: "u" });
  release.open();
  expect(await result).toMatchObject({ error: { code: "CANCELLED" } });
  expect([await (await other.store()).list(["users", "u"]), (await other.runs.list()).runs]).toEqual([[], []]);
});

test("a run whose record another process deletes leaves no later step behind", async () => {
  const [entered, release, dir] = [gate(), gate(), project()];
  const agents = { main: { mode: "pipeline", stages: ["slow"] }, slow: () => entered.open() ?? release };
  const [app, other] = [
    await start({ store: "sqlite", agents }, { dir }),
    await start({ store: "sqlite", agents }, { dir }),
  ];
  const result = app.run("private", { user: "u", runId: "r" });
  await entered;
  await (await other.store()).delete(["runs"], "r");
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

test("forget reaches the plugins that keep data of their own, and fails if one cannot", async () => {
  const cwd = project({
    "conclave.yaml": "plugins:\n  crm: { use: ./crm.mjs, permissions: { events: [data.forgotten] } }",
    "crm.mjs": 'export default { on: { "data.forgotten": ({ user }) => { throw new Error("locked " + user) } } }',
  });
  expect(await cli(["forget", "--user", "u"], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('"crm" could not forget: locked u'),
  });
});
