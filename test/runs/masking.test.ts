import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { forward, project, start } from "../support.js";

const CARD = "4111 1111 1111 1111";
/** One that a plugin has of its own, and that no user typed. */
const ON_FILE = "5555555555554444";
const MESSAGE = `refund ${CARD}`;

function storedText(dir: string): string {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map((file) => readFileSync(join(file.parentPath, file.name), "latin1")).join("");
}

/** A model agent with memory that looks a card up, says so, and then asks to refund. */
function helpDesk(store: string, middleware: unknown[] = ["redact"]) {
  const dir = project();
  const paid: unknown[] = [];
  const llm = async ({ messages }: any, ctx: any) => {
    const last = messages.at(-1);
    if (last.role === "tool") return { text: `done: ${last.content}` };
    const text = `Refunding to ${ON_FILE} now. `;
    await ctx.write({ type: "text", text });
    return { text, toolCalls: [{ id: "1", name: "refund", arguments: JSON.stringify({ input: last.content }) }] };
  };
  const plugins = {
    llm: { use: llm },
    refund: { use: (text: string, ctx: any) => ctx.request("pay", { text, card: ON_FILE }) },
    pay: { use: (order: unknown) => paid.push(order) && `paid to ${ON_FILE}`, approval: true },
  };
  const config = { store, middleware, plugins, agents: { main: { model: "llm", tools: ["refund"] } } };
  return { dir, paid, open: () => start(config, { dir }) };
}

describe.each(["sqlite", "file"])("under a global redact, the %s store", (store) => {
  test("holds no card, and a run goes on after a restart with the input it would have had", async () => {
    const { dir, paid, open } = helpDesk(store);
    const first = await open();
    const options = { runId: "r", conversation: "c", onChunk() {} };
    expect(await first.run(MESSAGE, options)).toMatchObject({ error: { code: "PAUSED" } });
    const history = [{ role: "user" as const, content: `it is ${CARD}` }];
    await first.run(MESSAGE, { runId: "rejected", history });
    await first.runs.approve("rejected", { reject: true, reason: `${CARD} is stolen` });
    await (await first.runs.submit(MESSAGE, { runId: "submitted" })).result;
    const whilePaused = storedText(dir);
    await first.close();

    const app = await open();
    expect(await app.runs.approvals("r")).toMatchObject([{ input: { text: "refund [card]", card: "[card]" } }]);
    const result = await app.runs.approve("r");
    expect(result).toMatchObject({ output: "done: paid to [card]" });
    expect(await app.run(MESSAGE, options)).toEqual(result);
    expect(await app.run(`cancel ${CARD}`, options)).toMatchObject({ error: { code: "CONFLICT" } });
    expect(await app.runs.replay("r")).toMatchObject({ output: "done: paid to [card]" });
    expect(paid).toEqual([{ text: "refund [card]", card: "[card]" }]);

    for (const text of [whilePaused, storedText(dir)]) {
      expect(text).toContain("refund [card]");
      expect(text).not.toContain(CARD);
      expect(text).not.toContain(ON_FILE);
    }
  });
});

test("with input: false, an approved call still gets the text that it is meant to", async () => {
  const { paid, open } = helpDesk("sqlite", [{ use: "redact", config: { input: false, output: false } }]);
  await (await open()).run(MESSAGE, { runId: "r" });
  await (await open()).runs.approve("r");
  expect(paid).toEqual([{ text: MESSAGE, card: ON_FILE }]);
});

test("a run that was recorded unmasked is still the same request", async () => {
  const dir = project();
  const config = { store: "sqlite", agents: { main: { use: () => "first" } } };
  await (await start(config, { dir })).run(MESSAGE, { runId: "r" });
  const app = await start({ ...config, middleware: ["redact"] }, { dir });
  expect(await app.run(MESSAGE, { runId: "r" })).toMatchObject({ output: "first" });
});

test.each(["inline", "process"])("a user's serial middleware masks the record, placed %s", async (isolation) => {
  const dir = project({
    "hide.mjs": `const mask = (value) => JSON.parse(JSON.stringify(value).replaceAll("swordfish", "***"));
      export default { mask, execute: (input, ctx) => ctx.next(mask(input)) };`,
  });
  const hide = { use: "./hide.mjs", isolation, concurrency: "serial" };
  const agents = { main: { use: (text: string) => text } };
  const app = await start({ store: "sqlite", middleware: ["hide"], plugins: { hide }, agents }, { dir });
  expect(await app.run("it is swordfish", { runId: "r" })).toMatchObject({ output: "it is ***" });
  expect(await app.runs.get("r")).toMatchObject({ input: "it is ***" });
});

test("an answer that is stored because middleware failed after it is masked, and its effect is not repeated", async () => {
  const dir = project();
  let [calls, isDown] = [0, true];
  const audit = async (input: unknown, ctx: any) => {
    const output = await ctx.next(input);
    if (isDown) throw new Error("the audit log is down");
    return output;
  };
  const plugins = { pay: { use: () => `${++calls} paid to ${ON_FILE}`, middleware: [{ use: audit }] } };
  const config = { store: "sqlite", middleware: ["redact"], plugins, agents: { main: { use: forward("pay") } } };
  const app = await start(config, { dir });
  expect(await app.run("go", { runId: "r" })).toMatchObject({ ok: false });
  expect(storedText(dir)).toContain("1 paid to [card]");
  expect(storedText(dir)).not.toContain(ON_FILE);
  isDown = false;
  expect(await app.runs.resume("r")).toMatchObject({ output: "1 paid to [card]" });
});

test("after a pause, a fallback does not repeat an effect whose input was masked", async () => {
  let paid = 0;
  const plugins = {
    pay: { use: () => ++paid },
    check: { use: () => "ok", approval: true },
    first: {
      use: (_: unknown, ctx: any) =>
        ctx.request("pay", { card: ON_FILE }).then(() => Promise.reject(new Error("down"))),
    },
    second: {
      use: (_: unknown, ctx: any) => ctx.request("check", null).then(() => ctx.request("pay", { card: ON_FILE })),
    },
  };
  const agents = { main: { mode: "router", routes: { first: { match: "." } }, fallback: "second" } };
  const app = await start({ store: "sqlite", middleware: ["redact"], plugins, agents }, { dir: project() });
  expect(await app.run("go", { runId: "r" })).toMatchObject({ error: { code: "PAUSED" } });
  expect(await app.runs.approve("r")).toMatchObject({ output: 1 });
  expect(paid).toBe(1);
});

test.each(["inline", "process"])(
  "state, decisions and services leave no card in the record, placed %s",
  async (isolation) => {
    const dir = project({
      "desk.mjs": `export default {
      setup: (ctx) => ctx.service("crm"),
      async execute(_, ctx) {
        const crm = ctx.service("crm");
        const seen = [await ctx.decide("card", () => "chose ${ON_FILE}"), await crm.find()];
        seen.push(await crm.fail().catch(({ message }) => message));
        await ctx.request("note");
        seen.push((await ctx.state.shared()).note.card);
        await ctx.request("pay", seen);
        await ctx.request("check", null, { approval: true });
        return (await ctx.self.find()).endsWith("4444");
      },
    }`,
    });
    const paid: unknown[] = [];
    const service = { find: () => `found ${ON_FILE}`, fail: () => Promise.reject(new Error(`lost ${ON_FILE}`)) };
    const plugins = {
      crm: { use: { setup: (ctx: any) => void ctx.provide("crm", service), execute() {} } },
      note: (_: unknown, ctx: any) => ctx.state.set("card", `kept ${ON_FILE}`),
      pay: (seen: unknown) => paid.push(seen),
      check: () => "ok",
    };
    const main = { use: "./desk.mjs", isolation, permissions: { call: ["*"] } };
    const open = () => start({ store: "sqlite", middleware: ["redact"], plugins, agents: { main } }, { dir });
    const first = await open();
    expect(await first.run("go", { runId: "r" })).toMatchObject({ error: { code: "PAUSED" } });
    await first.close();
    expect(await (await open()).runs.approve("r")).toMatchObject({ output: true });
    expect(paid).toEqual([["chose [card]", "found [card]", "lost [card]", "kept [card]"]]);
    expect(storedText(join(dir, ".conclave"))).toContain("found [card]");
    expect(storedText(join(dir, ".conclave"))).not.toContain(ON_FILE);
  },
);
