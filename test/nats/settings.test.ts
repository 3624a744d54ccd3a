// A caller and a worker whose configs differ, as in a rolling restart.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "@nats-io/transport-node";
import { afterAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { never, start, until, writeFiles } from "../support.js";
import { startNats } from "./server.js";
import { deployment, step } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

async function pair(atCaller: object, atWorker: object, top: object = {}) {
  const nats = server.fresh();
  const use = vi.fn((input: unknown) => input);
  const config = (own: object) => ({ nats, ...top, agents: { main: { use, group: "g", ...own } } });
  const worker = await start(config(atWorker), { groups: ["g"] });
  const app = await start(config(atCaller));
  await app.describe("main");
  return { app, worker, use, nats };
}

/** Sends requests that have only the fields of version 0.1. Gives the first answer to each. */
async function oldCaller({ namespace }: { namespace: string }) {
  const nc = await connect({ servers: server.url });
  onTestFinished(() => nc.close());
  let id = 0;
  return async (fields: object) => {
    const sender = `old${++id}`;
    const inbox = nc.subscribe(`conclave.${namespace}.node.${sender}._`, { max: 1 });
    const request = { v: 1, id: "1", kind: "request", to: "main", sender, payload: "pay", ...fields };
    nc.publish(`conclave.${namespace}.call.main`, JSON.stringify(request));
    return [(await inbox[Symbol.asyncIterator]().next()).value.json()].flat()[0];
  };
}

describe("approval", () => {
  const [on, off] = [{ approval: true }, {}];

  it.each([
    ["the worker", off, on, {}],
    ["the caller", on, off, {}],
    ["both", on, on, {}],
    ["a worker that cannot see the caller's store", off, on, { store: "memory", record: true }],
  ])("at %s pauses the run once", async (_, atCaller, atWorker, top) => {
    const { app, use } = await pair(atCaller, atWorker, top);
    const paused = await app.run("pay");
    expect(paused).toMatchObject({ error: { code: "PAUSED" }, details: { approvals: [{ input: "pay" }] } });
    expect(use).not.toHaveBeenCalled();
    expect(await app.runs.approve(paused.runId)).toMatchObject({ output: "pay" });
    const refused = await app.runs.approve((await app.run("again")).runId, { reject: true });
    expect(refused).toMatchObject({ error: { code: "REJECTED" } });
    expect(use).toHaveBeenCalledTimes(1);
  });

  it("at the worker refuses a run that is not recorded", async () => {
    const { app, use, nats } = await pair(off, on, { record: false });
    expect(await app.run("pay")).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
    expect(await (await oldCaller(nats))({})).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
    expect(use).not.toHaveBeenCalled();
  });

  it("is looked up in the run's record for a caller that does not say", async () => {
    const { app, use, nats } = await pair(on, { approval: true, idempotent: true });
    const send = await oldCaller(nats);
    expect(await send({ runId: "old", key: "run", journal: "new" })).toMatchObject({ error: { code: "PAUSED" } });
    expect(await app.runs.approvals("old")).toMatchObject([{ plugin: "main", input: "pay" }]);
    expect(use).not.toHaveBeenCalled();
    const { runId } = await app.runs.approve((await app.run("pay")).runId);
    expect(await send({ runId, key: "run", journal: "resume" })).toMatchObject({ payload: "pay" });
  });
});

describe("idempotent: false at the worker", () => {
  it("keeps a caller that says otherwise from repeating a lost call", async () => {
    const top = { nats: server.fresh(), record: false };
    const { dir, worker, started, log } = deployment({ ...top, agents: { main: step({ group: "g" }) } });
    const lax = { ...top, agents: { main: step({ group: "g", idempotent: true }) } };
    writeFiles(dir, { "lax.yaml": JSON.stringify(lax) });
    const first = await worker("g");
    const app = await start(join(dir, "lax.yaml"));
    const result = app.run({ main: { hold: "go" } });
    await started();
    await start(join(dir, "lax.yaml"), { groups: ["g"] });
    first.child.kill("SIGKILL");
    writeFiles(dir, { go: "" });
    expect(await result).toMatchObject({ error: { message: expect.stringContaining("not idempotent") } });
    expect(log()).toHaveLength(1);
  });

  it("refuses a repeat, and streams first to a caller that would not mark one", async () => {
    const { use, nats } = await pair({}, {});
    const send = await oldCaller(nats);
    expect(await send({ key: "k", repeat: true })).toMatchObject({ error: { code: "PLUGIN_CRASHED" } });
    expect(use).not.toHaveBeenCalled();
    expect(await send({ key: "k" })).toMatchObject({ topic: "chunk", payload: { type: "reasoning", text: "" } });
    expect(await send({ key: "k", repeat: false })).toMatchObject({ payload: "pay" });
  });
});

describe("a plugin's timeout", () => {
  const serial = (timeout?: string) => ({ concurrency: "serial", timeout, grace: "10ms" });

  it.each([
    ["both", "1s", "1s"],
    ["the worker", undefined, "1s"],
    ["the caller", "1s", undefined],
  ])("at %s leaves out the time in the worker's queue", async (_, atCaller, atWorker) => {
    const { app, use } = await pair(serial(atCaller), serial(atWorker), { record: false });
    use.mockImplementation((input) => (input === "hang" ? never() : sleep(300, input)));
    const inputs = Array.from({ length: 10 }, (_, i) => i);
    const [results, hung] = [Promise.all(inputs.map((input) => app.run(input))), app.run("hang")];
    expect(await results).toMatchObject(inputs.map((output) => ({ output })));
    expect(await hung).toMatchObject({ error: { code: "TIMEOUT" } });
    expect(use).toHaveBeenLastCalledWith("hang", expect.anything());
  });

  it("does not extend the run's own deadline", async () => {
    const { app, use } = await pair(serial(), serial(), { record: false });
    use.mockImplementation((_, ctx?: any) => new Promise((resolve) => ctx.onAbort(resolve)));
    void app.run(1);
    await until(() => use.mock.calls.length);
    expect(await app.run(2, { timeout: 100 })).toMatchObject({ error: { code: "TIMEOUT" } });
    expect(use).toHaveBeenCalledTimes(1);
    await app.runs.cancel((use.mock.calls[0] as any)[1].runId);
  });

  it("gives up all the calls that wait behind code that will not stop", async () => {
    const { app, use } = await pair(serial("200ms"), serial("200ms"), { record: false });
    use.mockImplementation(never);
    const [, ...waiting] = await Promise.all(Array.from({ length: 1000 }, (_, i) => app.run(i)));
    expect(new Set(waiting.map((result) => !result.ok && result.error.code))).toEqual(new Set(["TIMEOUT"]));
    expect(use).toHaveBeenCalledTimes(1);
  });
});
