import { once } from "node:events";
import { type AddressInfo, createConnection, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { connect } from "@nats-io/transport-node";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { gate, ROOT, spawnCli, start, until, writeFiles } from "../support.js";
import { startNats } from "./server.js";
import { deployment, step } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

const agents = { main: step({ group: "g" }), safe: step({ group: "g", idempotent: true }) };
const desk = (top: object = {}) => deployment({ nats: server.fresh(), record: false, agents, ...top });

describe("a worker that goes away in the middle of a call", () => {
  it.each(["SIGKILL", "SIGSTOP"] as const)("by %s loses it, or hands it on if it is idempotent", async (signal) => {
    const { dir, worker, front, started, log } = desk();
    const [first, app] = [await worker("g"), await front()];
    const hold = { hold: "go" };
    const [plain, safe, streamed] = [
      app.run({ main: hold }),
      app.run({ safe: hold }, { agent: "safe", runId: "safe" }),
      app.run({ safe: { ...hold, stream: true } }, { agent: "safe", onChunk: () => {} }),
    ];
    await started(3);
    const second = await worker("g");
    first.child.kill(signal);
    writeFiles(dir, { go: "" });

    const message = RegExp(`"main" of the group "g" was lost: its worker .*pid ${first.pid}.* not idempotent`);
    expect(await plain).toMatchObject({ error: { code: "PLUGIN_CRASHED", message: expect.stringMatching(message) } });
    expect(await streamed).toMatchObject({ error: { message: expect.stringContaining("begun to stream") } });
    expect(await safe).toMatchObject({ output: { by: { safe: second.pid } } });
    const keys = log().flatMap(({ run, key }) => (run === "safe" ? key : []));
    expect(keys).toEqual([keys[0], keys[0]]);
    // The server still counts a stopped one among the queue group.
    const later = await Promise.all(Array.from({ length: 20 }, () => app.request<any>("main")));
    expect(later.map(({ by }) => by.main)).toEqual(Array(20).fill(second.pid));
  });

  it("by a drain that runs out hands it on too", async () => {
    const { worker, front, started, dir } = desk({ drain: "50ms" });
    const [first, app] = [await worker("g"), await front()];
    const safe = app.run({ safe: { hold: "go" } }, { agent: "safe" });
    await started();
    const second = await worker("g");
    first.child.kill("SIGTERM");
    await started(2);
    writeFiles(dir, { go: "" });
    expect(await safe).toMatchObject({ output: { by: { safe: second.pid } } });
  });
});

describe("a worker that is frozen for a while", () => {
  it("finishes, once each, a call that it had begun and a woken run's that it had yet to read", async () => {
    const line = { mode: "pipeline", stages: ["nap", "main"] };
    const nap = { use: "./nap.mjs", isolation: "inline" };
    const { dir, worker, front, started, log } = deployment(
      { nats: server.fresh(), agents: { ...agents, nap, line } },
      { "nap.mjs": "export default async (input, ctx) => (await ctx.sleep(200), input)" },
    );
    const [{ child }, app] = await Promise.all([worker("g"), front()]);
    app.runs.startWaking();
    void app.run({ main: { hold: "go", stream: true } }, { runId: "begun", onChunk: () => {} });
    await started();
    child.kill("SIGSTOP");
    await app.run({}, { agent: "line", runId: "unread" });
    await until(() => app.logs.some(({ msg }) => msg === "a worker has stopped answering"));
    // Another replica's word that it does not have them must not count as their loss.
    await worker("g");
    await app.run({}, { runId: "later" });
    writeFiles(dir, { go: "" });
    child.kill("SIGCONT");
    for (const id of ["begun", "unread"]) {
      expect(await until(async () => (await app.runs.get(id)).result), id).toMatchObject({ ok: true });
    }
    expect(log().map(({ run }) => run)).toEqual(["begun", "later", "unread"]);
  });
});

describe("a worker that is cut off for a while", () => {
  it("still has the answer of a call that it ran, however short maxOutage is", async () => {
    const sockets: Socket[] = [];
    const relay = createServer((near) => {
      const far = createConnection(Number(new URL(server.url).port), "127.0.0.1");
      near.pipe(far).pipe(near);
      sockets.push(...[near, far].map((socket) => socket.on("error", () => {})));
    }).listen(0, "127.0.0.1");
    await once(relay, "listening");
    onTestFinished(() => {
      for (const socket of sockets) socket.destroy();
      relay.close();
    });
    let payments = 0;
    // The server sees no end of the old connection. The worker makes a new one when its pings go unanswered.
    const pay = () => {
      if (++payments === 1) for (const socket of sockets) socket.unpipe();
      return "paid";
    };
    const nats = { ...server.fresh(), maxOutage: "500ms" };
    const config = { nats, record: false, agents: { main: { use: pay, group: "g" } } };
    const url = `nats://127.0.0.1:${(relay.address() as AddressInfo).port}`;
    await start({ ...config, nats: { ...nats, url } }, { groups: ["g"] });
    const result = await (await start(config)).run(null);
    expect({ ...result, payments }).toMatchObject({ output: "paid", payments: 1 });
  });
});

describe("a worker that is lost", () => {
  it("does not start, once it wakes, the calls that were given up meanwhile", async () => {
    const { worker, front, log } = desk();
    const [{ child }, app] = [await worker("g"), await front()];
    const nc = await connect({ servers: server.url });
    onTestFinished(() => nc.close());
    const cancelled = gate();
    nc.subscribe(">", { callback: (_, message) => void (message.string().includes("for lost") && cancelled.open()) });
    await nc.flush();
    child.kill("SIGSTOP");
    expect(await app.run({})).toMatchObject({ error: { code: "PLUGIN_CRASHED" } });
    // A worker that wakes while the cancellation is still on its way to the server cannot know of it.
    await cancelled;
    child.kill("SIGCONT");
    await until(() => app.request("safe"));
    expect(log().map(({ name }) => name)).toEqual(["safe"]);
  });
});

describe("a slow call", () => {
  it("is left alone, even when it blocks its worker's loop", async () => {
    const { worker, front, log } = desk();
    const [{ pid }, app] = [await worker("g"), await front()];
    expect(await app.run({ safe: { block: 4500 } }, { agent: "safe" })).toMatchObject({
      output: { by: { safe: pid } },
    });
    expect(log()).toHaveLength(1);
  });

  it("is stopped when its caller dies", async () => {
    const { dir, worker, started, log } = desk();
    await worker("g");
    writeFiles(dir, { "input.json": '{ "main": { "hold": "never" } }' });
    const { child } = spawnCli(["run", "--input", "input.json"], { cwd: dir });
    await started();
    child.kill("SIGKILL");
    await until(() => log("abort").length);
  });
});

describe("a restart of the server", () => {
  async function ownServer(settings: object, use: unknown) {
    const own = await startNats({ config: "max_payload: 4096" });
    onTestFinished(() => own.stop());
    const config = { nats: { ...own.fresh(), ...settings }, record: false, agents: { main: { use, group: "g" } } };
    return { own, worker: await start(config, { groups: ["g"] }), app: await start(config) };
  }

  it("loses no call, answer or chunk, and repeats none", async () => {
    const [ran, outage] = [[] as number[], gate()];
    const { own, app } = await ownServer({}, async ({ n, text }: any, ctx: any) => {
      ran.push(n);
      if (n < 0) await outage;
      for (let i = 0; i < 3; i++) await ctx.write(`${n}.${i}`);
      return text;
    });
    const call = async (n: number) => {
      const [text, chunks] = ["x".repeat(n % 10 ? 10 : 10_000), [] as string[]];
      const result = await app.run({ n, text }, { onChunk: (chunk) => void chunks.push(chunk.text as string) });
      expect([result, chunks]).toMatchObject([{ output: text }, [0, 1, 2].map((i) => `${n}.${i}`)]);
    };
    // So many that the list of them passes max_payload too.
    const held = Array.from({ length: 600 }, (_, i) => call(-1 - i));
    let [next, isDone] = [0, false];
    const load = Array.from({ length: 16 }, async () => {
      while (!isDone) await call(next++);
    });
    await until(() => next > 200);
    await own.kill();
    outage.open();
    await own.start();
    await Promise.all(held);
    isDone = true;
    await Promise.all(load);
    expect([ran.length, new Set(ran).size]).toEqual([600 + next, 600 + next]);
    expect(app.cluster!.stats).toEqual({ invalid: 0, reconnects: 1 });
  });

  it("is waited for by a worker's pulse thread that is just starting", async () => {
    const own = await startNats();
    onTestFinished(() => own.stop());
    await own.kill();
    const workerData = { settings: own.fresh(), dir: ".", subject: "pulses", text: "alive", every: 10 };
    const thread = new Worker(join(ROOT, "dist/protocol/nats/pulse.js"), { workerData });
    onTestFinished(async () => void (await thread.terminate()));
    // It dials while nothing but this listens on the port.
    const stub = createServer((socket) => socket.destroy()).listen(Number(new URL(own.url).port), "127.0.0.1");
    await once(stub, "connection");
    await once(stub.close(), "close");
    await own.start();
    const nc = await connect({ servers: own.url });
    onTestFinished(() => nc.close());
    expect((await nc.subscribe("pulses")[Symbol.asyncIterator]().next()).value.string()).toBe("alive");
  });

  it("or a freeze of it is not blamed on the workers", async () => {
    const [begun, thaw] = [gate(), gate<string>()];
    const { own, app } = await ownServer({}, () => {
      begun.open();
      return thaw;
    });
    const result = app.run(null);
    await begun;
    own.signal("SIGSTOP");
    // Longer than a worker may be silent, and shorter than the client takes to give up a connection.
    await sleep(4500);
    own.signal("SIGCONT");
    thaw.open("done");
    expect(await result).toMatchObject({ output: "done" });
  });

  it("fails calls once it has been away for maxOutage, and serves again when it is back", async () => {
    const { own, app } = await ownServer({ maxOutage: "500ms" }, () => "here");
    await own.kill();
    await until(() => !app.cluster!.connected);
    await expect(app.request("main")).rejects.toMatchObject({
      code: "UNAVAILABLE",
      message: expect.stringContaining("nats.maxOutage"),
    });
    await own.start();
    expect(await until(() => app.request("main"))).toBe("here");
  });
});
