import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, it } from "vitest";
import { cli, gate, spawnCli, start, until, writeFiles } from "../support.js";
import { startNats } from "./server.js";
import { deployment, step } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

const desk = (settings: object = {}, top: object = {}) =>
  deployment({ nats: server.fresh(), record: false, agents: { main: step({ group: "g", ...settings }) }, ...top });

describe("workers", () => {
  it("are listed with their schemas, in their own namespace only", async () => {
    const typed = `export default { description: "Doubles", execute: (n) => n * 2 };`;
    const agents = { main: { use: "./typed.mjs", isolation: "inline", group: "g" } };
    const [ours, theirs] = [1, 2].map(() => deployment({ nats: server.fresh(), agents }, { "typed.mjs": typed }));
    const { pid } = await ours!.worker("g");
    const list = async (cwd: string) => JSON.parse((await cli(["workers", "--json"], { cwd })).stdout);
    const [listed] = await until(async () => (await list(ours!.dir)).slice(0, 1).map((worker: any) => worker));
    expect(listed).toMatchObject({ pid, groups: ["g"], plugins: [{ name: "main", description: "Doubles" }] });
    expect((await cli(["workers", "--check"], { cwd: ours!.dir })).stdout).toMatch(
      RegExp(`${pid} +ready +yes +g +main`),
    );
    expect(await cli(["workers", "--check"], { cwd: theirs!.dir })).toMatchObject({ code: 1, stdout: "" });

    expect(await cli(["run", "21"], { cwd: ours!.dir })).toMatchObject({ code: 0, stdout: "42\n" });
    const { code, stderr } = await cli(["run", "21"], { cwd: theirs!.dir });
    expect([code, stderr]).toEqual([1, expect.stringContaining('no worker serves "main" of the group "g"')]);
  });

  it("refuse a group that no plugin has, and a config without NATS", async () => {
    const { dir: cwd } = desk({ group: "office" });
    expect(await cli(["worker", "--group", "ofice"], { cwd })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("did you mean"),
    });
    const local = await cli(["worker"], { cwd: desk({}, { nats: "" }).dir });
    expect([local.code, local.stderr]).toEqual([2, expect.stringContaining("needs NATS")]);
  });

  it("say which of their plugins has failed, and then fail the health check", async () => {
    const agents = { main: step({ group: "g" }), bad: { use: "./bad.mjs", isolation: "inline", group: "g" } };
    const { dir: cwd, worker } = deployment({ nats: server.fresh(), agents }, { "bad.mjs": "throw new Error('no')" });
    expect((await (await worker("g")).printed(/ready: .*/))[0]).toContain("main, bad (failed)");
    expect(await until(async () => (await cli(["workers"], { cwd })).stdout)).toContain("main, bad (failed)");
    expect((await cli(["workers", "--check"], { cwd })).code).toBe(1);
  });

  it("keep a plugin in its sandbox, from where it can call back", async () => {
    const nosy = `
      import { readFileSync } from "node:fs";
      export default async (path, ctx) => {
        const read = await (async () => readFileSync(path, "utf8"))().catch(() => "denied");
        return [read, await ctx.request("home"), await ctx.request("vault").catch((error) => error.code)];
      };`;
    const agents = {
      main: { use: "./nosy.mjs", group: "g", permissions: { call: ["home"], network: true } },
      home: step({ group: "front" }),
      vault: step(),
    };
    const { dir, worker } = deployment({ nats: server.fresh(), agents }, { "nosy.mjs": nosy, "own/secret": "text" });
    await worker("g");
    const app = await start(join(dir, "conclave.yaml"), { groups: ["front"] });
    expect(await app.request("main", join(dir, "own/secret"))).toEqual([
      "denied",
      { by: { home: process.pid } },
      "PERMISSION_DENIED",
    ]);
  });

  it("reload on SIGHUP, and serve what has joined their group", async () => {
    const { dir, worker, front } = desk();
    const { child, printed, pid } = await worker("g");
    const added = "agents:\n  extra: { use: ./step.mjs, isolation: inline, group: g }\n";
    writeFiles(dir, { "conclave.yaml": readFileSync(join(dir, "conclave.yaml"), "utf8").replace("agents:\n", added) });
    child.kill("SIGHUP");
    await printed(/reloaded/);
    expect(await (await front()).request("extra")).toEqual({ by: { extra: pid } });
  });
});

describe("a reload on a worker", () => {
  it("changes what it serves at once, while old calls drain, and those are still missed if it dies", async () => {
    const { dir, worker, front, started } = desk();
    const [first, app] = [await worker("g"), await front()];
    const old = app.run({ main: { hold: "never" } });
    await started();
    const second = await worker("g");
    const file = join(dir, "conclave.yaml");
    writeFiles(dir, { "conclave.yaml": readFileSync(file, "utf8").replace("group: g", "group: h") });
    first.child.kill("SIGHUP");
    await until(async () => (await app.cluster!.workers()).some(({ plugins }) => plugins.length === 0));
    const later = await Promise.all(Array.from({ length: 40 }, () => app.request<any>("main")));
    expect(later.map(({ by }) => by.main)).toEqual(Array(40).fill(second.pid));
    first.child.kill("SIGKILL");
    expect(await old).toMatchObject({ error: { code: "PLUGIN_CRASHED" } });
  });
});

describe("replicas", () => {
  async function pair(use: (name: string) => unknown, settings: object) {
    const nats = server.fresh();
    const config = (name: string) => ({
      nats,
      record: false,
      agents: { main: { use: use(name), group: "g", ...settings } },
    });
    for (const name of ["a", "b"]) await start(config(name), { groups: ["g"] });
    const app = await start(config("front"));
    await until(async () => (await app.cluster!.workers()).length === 2);
    return app;
  }

  it("share a burst", async () => {
    const app = await pair((name) => () => name, {});
    const names = await Promise.all(Array.from({ length: 64 }, () => app.request("main")));
    expect(new Set(names)).toEqual(new Set(["a", "b"]));
  });

  it("take over the calls that wait behind a busy one, before any middleware has run", async () => {
    const [holder, release, wrapped] = [gate<string>(), gate(), [] as unknown[]];
    const use = (name: string) => (input: unknown) => {
      if (input !== "slow") return name;
      holder.open(name);
      return release;
    };
    const note = (input: unknown, ctx: any) => wrapped.push(input) && ctx.next(input);
    const app = await pair(use, { concurrency: "serial", middleware: [note] });
    const slow = app.request("main", "slow");
    const free = (await holder) === "a" ? "b" : "a";
    const names = await Promise.all(Array.from({ length: 40 }, (_, i) => app.request("main", i)));
    expect(names).toEqual(Array(40).fill(free));
    expect(wrapped).toHaveLength(41);
    release.open();
    await slow;
  });

  it("are passed over while their plugin cannot start, and tried again", async () => {
    const nats = server.fresh();
    let isBroken = true;
    const config = (name: string) => {
      const setup = () => void (name === "shaky" && isBroken && expect.fail("no database"));
      return { nats, record: false, agents: { main: { use: { setup, execute: () => name }, group: "g", warm: true } } };
    };
    await start(config("shaky"), { groups: ["g"] });
    const app = await start(config("front"));
    await expect(app.request("main")).rejects.toThrow(/no database/);
    await start(config("sound"), { groups: ["g"] });
    await until(async () => (await app.cluster!.workers()).length === 2);
    const burst = () => Promise.all(Array.from({ length: 40 }, () => app.request("main")));
    expect(await burst()).toEqual(Array(40).fill("sound"));
    isBroken = false;
    await until(async () => (await burst()).includes("shaky"));
  });

  it("fail nothing in a rolling restart", async () => {
    const { worker, front, log } = desk({ concurrency: "serial" });
    const [old, app] = await Promise.all([Promise.all([worker("g"), worker("g")]), front()]);
    const results: any[] = [];
    let isDone = false;
    const load = Array.from({ length: 8 }, async () => {
      while (!isDone) results.push(await app.run({ main: { block: 5 } }));
    });
    for (const { child, exited } of old) {
      child.kill("SIGTERM");
      expect((await exited).code).toBe(0);
      const { pid } = await worker("g");
      await until(() => results.some((result) => result.output?.by.main === pid));
    }
    isDone = true;
    await Promise.all(load);
    expect(results.filter(({ ok }) => !ok)).toEqual([]);
    expect(log()).toHaveLength(results.length);
  });
});

describe("a store that is not shared", () => {
  const agents = {
    leaf: { use: (_: any, ctx: any) => ctx.service("store").get([], "k"), group: "g" },
    plain: { use: () => "fine", group: "g" },
    line: { mode: "pipeline", stages: ["plain"], group: "g" },
  };

  it("is refused at start where workers would keep history or journals in it", async () => {
    const talker = { model: "plain", group: "g" };
    await expect(start({ nats: server.fresh(), store: "memory", agents: { ...agents, talker } })).rejects.toThrow(
      /store: memory is private to one process, so each worker would see its own history of "talker"/,
    );
    const line = { mode: "pipeline", stages: ["main"], group: "g" };
    const { dir: cwd } = deployment({ nats: server.fresh(), store: "sqlite", agents: { main: step(), line } });
    const { code, stderr } = await cli(["worker", "--group", "g"], { cwd });
    expect([code, stderr]).toEqual([2, expect.stringContaining("sqlite is private to one machine")]);
  });

  it("is refused to a second front, unless that opens the same one", async () => {
    const config = { nats: server.fresh(), store: "sqlite", agents: { main: step() } };
    const [here, there] = [deployment(config), deployment(config)];
    const serve = ({ dir: cwd }: typeof here) => spawnCli(["serve", "--port", "0"], { cwd });
    const first = serve(here);
    await first.printed(/listening/);
    expect(await serve(there).exited).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(RegExp(`sqlite is private to one machine, .*pid ${first.child.pid}.* nats or`)),
    });
    await serve(here).printed(/listening/);
  });

  it("is refused to a second process only while both would keep history in it", async () => {
    const stateless = { nats: server.fresh(), store: "memory", agents: { main: () => "text" } };
    const talking = { ...stateless, agents: { ...stateless.agents, talker: { model: "main" } } };
    await Promise.all([start(stateless), start(stateless)]);
    const first = await start(talking);
    await expect(start(talking)).rejects.toThrow(/memory is private to one process, .* another history/);
    await start({ ...talking, nats: server.fresh() });
    await first.close();
    await start(talking);
  });

  it("is allowed where they keep none, even without JetStream, but refuses their calls and submitted runs", async () => {
    const plain = await startNats({ jetstream: false });
    try {
      const config = { nats: plain.fresh(), store: "memory", agents };
      const [worker, app] = [await start(config, { groups: ["g"] }), await start(config)];
      expect(await app.request("line")).toBe("fine");
      await expect(app.request("leaf")).rejects.toThrow(/private to one process/);
      await expect(app.cluster!.submit(null, { agent: "plain" })).rejects.toThrow(/need the nats or postgres store/);
      const recording = await start({ ...config, store: undefined });
      await expect(recording.request("plain")).rejects.toThrow(/has no JetStream; start it with --jetstream/);
      await Promise.all([worker, app, recording].map((each) => each.close()));
    } finally {
      await plain.stop();
    }
  });
});
