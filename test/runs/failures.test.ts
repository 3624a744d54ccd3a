import { describe, expect, test } from "vitest";
import { gate, start } from "../support.js";

/** An app that notes each call that really runs. A plugin fails while its name, or "name input", is in `down`. */
async function outage(names: string[], main: unknown, more = {}) {
  const [calls, down] = [[] as string[], new Set(names)];
  const use = async (input: unknown, { name }: any) => {
    calls.push(`${name} ${input}`);
    if (down.has(name) || down.has(`${name} ${input}`)) throw new Error("no connection");
    return name;
  };
  const plugins = { card: use, invoice: use, ship: use, mail: use, ...more };
  const app = await start({ record: true, plugins, agents: { main } });
  const recover = () => {
    down.clear();
    calls.length = 0;
  };
  return { app, calls, recover };
}

const pipeline = (...stages: unknown[]) => ({ mode: "pipeline", stages });
const payment = { agent: "card", onError: { fallback: "invoice" } };
const run = { runId: "r" };

describe("a failure that its caller went on from stands", () => {
  const byHand = async (input: unknown, ctx: any) => {
    const paid = await ctx.request("card", input).catch(() => ctx.request("invoice", input));
    return ctx.request("mail", await ctx.request("ship", paid));
  };

  test.each([
    ["a fallback", pipeline(payment, "ship", "mail")],
    ["a skip", pipeline({ agent: "card", onError: "skip" }, "ship", "mail")],
    ["a plugin's own catch", byHand],
    ["a fallback behind middleware", { ...pipeline(payment, "ship", "mail"), middleware: ["redact"] }],
  ])("after %s, though a later step failed with the same message", async (_, main) => {
    const { app, calls, recover } = await outage(["card", "mail"], main);
    expect((await app.run("order", run)).ok).toBe(false);
    expect((await app.runs.resume("r")).ok).toBe(false);
    recover();
    expect([await app.runs.resume("r"), calls]).toMatchObject([{ output: "mail" }, ["mail ship"]]);
  });

  test("when another branch failed during the fallback", async () => {
    const entered = gate();
    let isDown = true;
    const invoice = () => (isDown ? new Promise(() => entered.open()) : "invoice");
    const audit = () => isDown && entered.then(() => Promise.reject(new Error("no auditor")));
    const main = pipeline("audit", { ...payment, needs: [] });
    const { app, calls, recover } = await outage(["card"], main, { invoice, audit });
    expect((await app.run("order", run)).ok).toBe(false);
    recover();
    isDown = false;
    expect([await app.runs.resume("r"), calls]).toMatchObject([{ output: "invoice" }, []]);
  });

  test("when the run was stopped during the fallback", async () => {
    const [entered, stop] = [gate(), new AbortController()];
    const invoice = () => (stop.signal.aborted ? "invoice" : new Promise(() => entered.open()));
    const { app, calls, recover } = await outage(["card"], pipeline(payment), { invoice });
    const stopped = app.run("order", { ...run, signal: stop.signal });
    await entered;
    stop.abort();
    await stopped;
    recover();
    expect([await app.runs.resume("r"), calls]).toMatchObject([{ output: "invoice" }, []]);
  });
});

describe("a failure that ended its caller is tried again", () => {
  test("for every item that failed, while others went on", async () => {
    const items = [...Array(40).keys()];
    const failing = ["ship 9", "ship 10", "ship 12", "ship 15"];
    const { app, recover } = await outage(failing, pipeline({ agent: "ship", each: true }));
    expect((await app.run(items, run)).ok).toBe(false);
    recover();
    expect(await app.runs.resume("r")).toMatchObject({ output: items.map(() => "ship") });
  });

  test("though the caller tidied up before it passed the failure on", async () => {
    const main = (input: unknown, ctx: any) =>
      ctx
        .request("card", input)
        .catch((error: Error) => ctx.request("mail", "sorry").then(() => Promise.reject(error)));
    const { app, recover } = await outage(["card"], main);
    await app.run("order", run);
    recover();
    expect(await app.runs.resume("r")).toMatchObject({ output: "card" });
  });

  test("with its fallback, if both failed", async () => {
    const { app, recover } = await outage(["card", "invoice"], pipeline({ ...payment, retry: { delay: 1 } }));
    await app.run("order", run);
    recover();
    expect(await app.runs.resume("r")).toMatchObject({ output: "card" });
  });

  test("when the run's time ran out", async () => {
    let tries = 0;
    const card = () => (tries++ ? "card" : new Promise(() => {}));
    const { app } = await outage([], pipeline(payment), { card });
    const options = { ...run, timeout: 300 };
    expect(await app.run("order", options)).toMatchObject({ error: { code: "TIMEOUT" } });
    expect(await app.runs.resume("r")).toMatchObject({ output: "card" });
  });
});

describe("a replay ends as the run did", () => {
  test("when it failed, and when it was then resumed", async () => {
    const { app, recover } = await outage(["card", "mail"], pipeline(payment, { agent: "mail", retry: { delay: 1 } }));
    const failed = await app.run("order", run);
    expect(await app.runs.replay("r")).toEqual(failed);
    recover();
    const resumed = await app.runs.resume("r");
    expect([resumed.ok, await app.runs.replay("r")]).toEqual([true, resumed]);
  });

  test("when its failure cut another branch short", async () => {
    const slow = () => new Promise(() => {});
    const { app } = await outage(["mail"], pipeline("slow", { agent: "card", needs: [] }, "mail"), { slow });
    const failed = await app.run("order", run);
    expect(await app.runs.replay("r")).toEqual(failed);
  });

  test("when it paused, and when the approval was then rejected", async () => {
    const { app } = await outage([], pipeline({ agent: "card", approval: true, onError: "skip" }, "mail"));
    await app.run("order", run);
    expect(await app.runs.replay("r")).toMatchObject({ error: { code: "PAUSED" } });
    const rejected = await app.runs.approve("r", { reject: true });
    expect(await app.runs.replay("r")).toEqual(rejected);
  });
});

test("a run whose other branch has failed does not wait for an approval", async () => {
  const paused = gate();
  const stock = () => paused.then(() => Promise.reject(new Error("out of stock")));
  const stages = [
    { agent: "card", approval: true },
    { agent: "stock", needs: [] },
    { agent: "mail", needs: ["card", "stock"] },
  ];
  const app = await start({
    plugins: { card: () => 1, stock, mail: () => 1 },
    agents: { main: { mode: "pipeline", stages } },
  });
  app.observe((call) => call.to === "card" && call.onSettle(() => paused.open()));
  expect(await app.run("order", run)).toMatchObject({ error: { code: "PLUGIN_FAILED" } });
  expect(await app.runs.get("r")).toMatchObject({ status: "failed" });
});
