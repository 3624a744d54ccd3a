import { expect, test } from "vitest";
import { start } from "../support.js";

const PADDING = " and more".repeat(12);

function desks() {
  const first = (text: string, ctx: any) =>
    text === "pass" ? ctx.setDetails({ handoff: "second" }) : text === "pay" ? ctx.request("pay", "paid") : "noted";
  const pay = { use: (text: string) => text, approval: true };
  const second = (_: unknown, ctx: any) => ctx.history.map(({ content }: any) => content.replace(PADDING, ""));
  const main = { mode: "router", routes: { first: { match: "." }, second: {} } };
  return start({ record: true, plugins: { first, second, pay }, agents: { main } });
}

const said = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => [`${from + i}`, "noted"]).flat();

test.each([1, 2, 3, 4, 7, 50, 260])(
  "an agent that takes over after %i turns gets the latest, in order",
  async (turns) => {
    const app = await desks();
    for (let n = 0; n < turns; n++) await app.run(n + PADDING, { conversation: "c" });
    const { output, runId } = await app.run("pass", { conversation: "c" });
    expect(output.length / 2).toBeGreaterThanOrEqual(Math.min(turns, 25));
    expect(output).toEqual(said(turns - output.length / 2, turns));
    expect(await app.runs.replay(runId)).toMatchObject({ output });
  },
);

test("the turns that were taken while a run waited for approval are kept when it goes on", async () => {
  const app = await desks();
  for (let n = 0; n < 5; n++) await app.run(n + PADDING, { conversation: "c" });
  await app.run("pay", { conversation: "c", runId: "waits" });
  for (let n = 5; n < 12; n++) await app.run(n + PADDING, { conversation: "c" });
  await app.runs.approve("waits");
  expect((await app.run("pass", { conversation: "c" })).output).toEqual([...said(0, 12), "pay", "paid"]);
  expect(await app.runs.replay("waits")).toMatchObject({ output: "paid" });
});

test("a run that is resumed after its turn was stored does not add it again", async () => {
  const app = await desks();
  const store = await app.store();
  const put = store.put.bind(store);
  // The router's record is written, but the run does not learn of it.
  store.put = async (...args) => {
    const revision = await put(...args);
    if (args[1] !== "route") return revision;
    store.put = put;
    throw new Error("the connection was lost");
  };
  expect(await app.run("hello", { conversation: "c", runId: "r" })).toMatchObject({ ok: false });
  expect(await app.runs.resume("r")).toMatchObject({ output: "noted" });
  expect((await app.run("pass", { conversation: "c" })).output).toEqual(["hello", "noted"]);
});

test("the turns that were taken after a kill are kept when the cut-off run is resumed", async () => {
  const app = await desks();
  const store = await app.store();
  const put = store.put.bind(store);
  // As in a kill, nothing is stored once the desk has been called.
  store.put = async (space, key, value: any, options) => {
    if (space[0] === "run" && value.path?.at(-1) !== "store") throw new Error("killed");
    return put(space, key, value, options);
  };
  expect(await app.run("cut", { conversation: "c", runId: "r" })).toMatchObject({ ok: false });
  store.put = put;
  for (let n = 0; n < 5; n++) await app.run(n + PADDING, { conversation: "c" });
  expect(await app.runs.resume("r")).toMatchObject({ output: "noted" });
  expect((await app.run("pass", { conversation: "c" })).output).toEqual([...said(0, 5), "cut", "noted"]);
});

test("a turn's record has no copy of what the router stores", async () => {
  const app = await desks();
  const { runId } = await app.run("hello", { conversation: "c" });
  expect((await app.runs.trace(runId)).children.map(({ plugin, label }) => label ?? plugin)).toEqual(["get", "first"]);
});

test("a caller's history replaces all that was set aside", async () => {
  const app = await desks();
  for (let n = 0; n < 12; n++) await app.run(`old${PADDING}`, { conversation: "c" });
  await app.run(`0${PADDING}`, { conversation: "c", history: [] });
  for (let n = 1; n < 6; n++) await app.run(n + PADDING, { conversation: "c" });
  expect((await app.run("pass", { conversation: "c" })).output).toEqual(said(0, 6));
});

test("the record of a turn does not grow with the conversation", async () => {
  const app = await desks();
  const sizes = [];
  for (let n = 0; n < 40; n++) {
    const { runId } = await app.run(n + PADDING, { conversation: "c" });
    sizes.push(JSON.stringify(await app.runs.trace(runId)).length);
  }
  expect(Math.max(...sizes.slice(30))).toBeLessThan(1.1 * Math.max(...sizes.slice(0, 10)));
});

test("a coordinator that forwards is replayed with its writes, and a conditional one keeps its answer", async () => {
  const execute = async (text: string, ctx: any) => {
    const store = ctx.service("store");
    await store.put(["notes"], "last", text);
    return [await store.put(["notes"], "last", text, { ifRevision: 0 }), await ctx.request("echo", text)];
  };
  const main = { use: { coordinator: { forwards: true, usesStore: true }, execute } };
  const app = await start({ record: true, plugins: { echo: (text: string) => text }, agents: { main } });
  const { runId } = await app.run("hello");
  expect(await app.runs.replay(runId)).toMatchObject({ output: [null, "hello"] });
});
