import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { startPostgres } from "../stores/postgres-server.js";
import { cli, spawnCli, start, until, writeFiles } from "../support.js";
import { startNats } from "./server.js";
import { deployment, step } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

function line({ runs = {}, b = {}, top = {} } = {}) {
  const agents = { main: { mode: "pipeline", stages: ["a", "b", "c"] }, a: step(), b: step(b), c: step() };
  const made = deployment({ nats: { ...server.fresh(), runs }, agents, ...top });
  return { ...made, names: () => made.log().map(({ name }) => name) };
}

describe("a submitted run", () => {
  it("waits for a worker, and runs once however often its id is submitted", async () => {
    const { dir: cwd, worker, names } = line();
    const submit = (input: string, ...flags: string[]) =>
      cli(["submit", "--input", "-", "--run-id", "one", ...flags], { cwd, input });
    expect(await Promise.all([submit("{}"), submit("{}")])).toMatchObject(Array(2).fill({ code: 0, stdout: "one\n" }));
    const { pid } = await worker();
    const { stdout } = await submit("{}", "--wait", "--json");
    expect(JSON.parse(stdout)).toMatchObject({ runId: "one", ok: true, output: { by: { a: pid, c: pid } } });
    expect(names()).toEqual(["a", "b", "c"]);
    expect((await submit("[]")).stderr).toContain("already used for a different request");
    expect(await submit("{}", "--agent", "mian")).toMatchObject({ code: 2 });
  });

  it.each([
    ["SIGKILL", "nats"],
    ["SIGTERM", "nats"],
    ["SIGKILL", "postgres"],
  ] as const)("is finished by another worker after a %s, from the %s store", async (signal, use) => {
    const postgres = use === "postgres" ? await startPostgres() : undefined;
    onTestFinished(async () => void (await postgres?.stop()));
    const store = { use, config: postgres && { url: postgres.url } };
    const { dir, worker, front, started, names, log } = line({ top: { drain: "50ms", store } });
    const [first, app] = await Promise.all([worker(), front()]);
    const result = (await app.cluster!.submit({ b: { hold: "go" } })).result();
    await started(2);
    first.child.kill(signal);
    await first.exited;
    writeFiles(dir, { go: "" });
    const { pid } = await worker();
    expect(await result).toMatchObject({ output: { by: { a: first.pid, b: pid, c: pid } } });
    expect(names()).toEqual(["a", "b", "b", "c"]);
    expect(log()[2]!.key).toBe(log()[1]!.key);
  });

  it("goes on when a stage's group comes up late", async () => {
    const { worker, front, names } = line({ b: { group: "g" } });
    const [, app] = await Promise.all([worker(), front()]);
    const { runId, result } = await app.cluster!.submit({});
    await until(async () => (await app.runs.get(runId)).crashes);
    await worker("g");
    expect(await result()).toMatchObject({ ok: true });
    expect(names()).toEqual(["a", "b", "c"]);
  });

  it("is not kept waiting by the backlog of another conversation", async () => {
    const { dir, worker, front, log } = line({ runs: { concurrency: 2 } });
    const [, app] = await Promise.all([worker(), front()]);
    const backlog = [];
    for (let n = 0; n < 6; n++) backlog.push(await app.submit({ a: { hold: "go" } }, { conversation: "busy" }));
    expect(await (await app.submit({})).result()).toMatchObject({ ok: true });
    expect(log()).toHaveLength(4);
    writeFiles(dir, { go: "" });
    expect(await Promise.all(backlog.map(({ result }) => result()))).toMatchObject(Array(6).fill({ ok: true }));
  });

  it("waits for a worker whose config has its agent", async () => {
    const nats = server.fresh();
    const old = await start({ nats, agents: { main: () => "old" } });
    await old.cluster!.work();
    const app = await start({ nats, agents: { main: () => "old", added: () => "new" } });
    const { runId, result } = await app.submit(null, { agent: "added" });
    await until(async () => old.logs.some(({ run }) => run === runId));
    await old.close();
    await app.cluster!.work();
    expect(await result()).toMatchObject({ output: "new" });
  });

  it("is set aside if no worker's config has its agent", async () => {
    const nats = { ...server.fresh(), runs: { attempts: 1 } };
    await (await start({ nats })).cluster!.work();
    const app = await start({ nats, agents: { main: () => "new" } });
    expect(await (await app.submit(null)).result()).toMatchObject({
      error: { code: "NOT_FOUND", message: expect.stringMatching(/set aside: .*"main"/) },
    });
  });

  it("may have any text as its ids, and is refused if its options are faulty", async () => {
    const app = await start({ nats: server.fresh(), agents: { main: (_: any, ctx: any) => ctx.conversation } });
    await app.cluster!.work();
    const id = "工单 *.>\r\n".repeat(60);
    const { result } = await app.submit(null, { runId: id, conversation: id, user: id, traceparent: null as any });
    expect(await result()).toMatchObject({ runId: id, output: id });
    await expect(app.submit(null, { timeout: "5s" as any })).rejects.toMatchObject({ code: "INVALID_INPUT" });
  });

  it("is set aside if it keeps killing workers, and the run beside it is not", async () => {
    const { dir, worker, front, log } = line({ runs: { attempts: 3 } });
    const app = await front();
    const bystander = await app.cluster!.submit({ a: { hold: "go" } });
    const killer = await app.cluster!.submit({ b: { die: true } });
    for (let deaths = 0; deaths < 3; deaths++) {
      if (deaths === 2) writeFiles(dir, { go: "" });
      await (await worker()).exited;
    }
    await worker();
    expect(await killer.result()).toMatchObject({
      error: { code: "PLUGIN_CRASHED", message: expect.stringMatching(/set aside: it was tried 3 times/) },
    });
    expect(await bystander.result()).toMatchObject({ ok: true });
    expect(log().filter(({ run, name }) => run === killer.runId && name === "b")).toHaveLength(3);
    expect((await app.runs.list({ status: "failed" })).runs).toMatchObject([{ id: killer.runId }]);
  });

  it("is taken even if the server has lost its streams", async () => {
    const config = { nats: server.fresh(), agents: { main: () => "done" } };
    const app = await start(config);
    await app.cluster!.work();
    const nc = await connect({ servers: server.url });
    const { streams } = await jetstreamManager(nc);
    for (const purpose of ["runs", "store"]) await streams.delete(`conclave_${config.nats.namespace}_${purpose}`);
    await nc.close();
    expect(await (await app.cluster!.submit(null)).result()).toMatchObject({ output: "done" });
  });
});

describe("a run whose owner goes silent", () => {
  it("is finished by another worker when the lease is over, and the first then writes nothing", async () => {
    const { dir, worker, front, started, names } = line();
    const [first, app] = await Promise.all([worker(), front()]);
    const { runId, result } = await app.submit({ b: { hold: "go" } });
    await started(2);
    first.child.kill("SIGSTOP");
    writeFiles(dir, { go: "" });
    const { pid } = await worker();
    expect(await result()).toMatchObject({ output: { by: { a: first.pid, b: pid, c: pid } } });
    const stored = () => Promise.all([app.runs.get(runId), app.runs.trace(runId)]);
    const before = await stored();

    first.child.kill("SIGCONT");
    first.child.kill("SIGTERM");
    expect((await first.exited).code).toBe(0);
    expect(await stored()).toEqual(before);
    expect(names()).toEqual(["a", "b", "b", "c"]);
  });

  it("is left with a worker that still pulses, though a step blocks its loop past the lease", async () => {
    const { worker, front, names } = line();
    const [app] = await Promise.all([front(), worker(), worker()]);
    expect(await (await app.submit({ b: { block: 19_000 } })).result()).toMatchObject({ ok: true });
    expect(names()).toEqual(["a", "b", "c"]);
  });

  it("is stopped on the worker that coordinates it, before another takes it over", async () => {
    const agents = { main: { mode: "pipeline", stages: ["a", "b"], group: "g" }, a: step(), b: step() };
    const { dir, worker, front, started, log } = deployment({ nats: server.fresh(), agents });
    const [, app] = await Promise.all([worker("g"), front()]);
    writeFiles(dir, { "input.json": '{ "a": { "hold": "go" } }' });
    const { child } = spawnCli(["run", "--input", "input.json", "--run-id", "one"], { cwd: dir });
    await started();
    child.kill("SIGSTOP");
    await until(async () => (await app.runs.get("one")).status === "interrupted");
    const result = app.runs.resume("one");
    await started(2);
    writeFiles(dir, { go: "" });
    expect(await result).toMatchObject({ ok: true });
    expect([log("abort"), log()].map((lines) => lines.map(({ name }) => name))).toEqual([["a"], ["a", "a", "b"]]);
  });
});

describe("a recorded run whose coordinator is on a worker", () => {
  it("journals the steps below it, pauses for approval, and replays without running them", async () => {
    const ran: string[] = [];
    const stage = (name: string) => (input: unknown) => ran.push(name) && `${input} ${name}`;
    const agents = {
      main: { mode: "pipeline", stages: ["draft", "send"], group: "g" },
      draft: stage("draft"),
      send: { use: stage("send"), approval: true },
    };
    const config = { nats: server.fresh(), agents };
    await start(config, { groups: ["g"] });
    const app = await start(config);
    const { runId, result } = await app.cluster!.submit("x");
    expect(await result()).toMatchObject({ error: { code: "PAUSED" } });
    expect(await app.runs.approve(runId)).toMatchObject({ output: "x draft send" });
    expect(await app.runs.replay(runId)).toMatchObject({ output: "x draft send" });
    expect(ran).toEqual(["draft", "send"]);
    expect((await app.runs.trace(runId)).children).toHaveLength(2);
  });

  it("gets nothing more from a worker that wakes after the run has moved on", async () => {
    const main = { mode: "pipeline", stages: ["a", "b"], group: "g", idempotent: true };
    const { dir, worker, front, started, log } = deployment({
      nats: server.fresh(),
      agents: { main, a: step(), b: step() },
    });
    const [first, app] = [await worker("g"), await front()];
    const result = app.run({ a: { hold: "go" } }, { runId: "one" });
    await started();
    const { pid } = await worker("g");
    first.child.kill("SIGSTOP");
    writeFiles(dir, { go: "" });
    expect(await result).toMatchObject({ output: { by: { a: pid, b: pid } } });
    const trace = await app.runs.trace("one");

    first.child.kill("SIGCONT");
    first.child.kill("SIGTERM");
    await first.exited;
    expect(await app.runs.trace("one")).toEqual(trace);
    expect(log().map(({ name }) => name)).toEqual(["a", "a", "b"]);
  });

  it("shows every replica the same conversation", async () => {
    const count = ({ messages }: any) => ({ text: String(messages.filter(({ role }: any) => role === "user").length) });
    const config = { nats: server.fresh(), plugins: { count }, agents: { main: { model: "count", group: "g" } } };
    const app = await start(config);
    for (const turns of ["1", "2"]) {
      const worker = await start(config, { groups: ["g"] });
      expect(await app.request("main", "hello", { conversation: "c" })).toBe(turns);
      await worker.close();
    }
  });
});
