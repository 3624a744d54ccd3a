import { ConclaveError } from "conclave-agents/plugin";
import { describe, expect, test } from "vitest";
import { start } from "../support.js";
import { desk } from "./desk.js";

const handsTo = (to: string, note?: string) => (_: unknown, ctx: any) => ctx.setDetails({ handoff: { to, note } });
const fails = () => Promise.reject(new Error("ledger is down"));

async function talk(app: any, texts: string[], options: object = { conversation: "c" }) {
  const outputs = [];
  for (const text of texts) outputs.push((await app.run(text, options)).output);
  return outputs;
}

describe("a conversation", () => {
  test.each(["yes", "ok, thanks", "A-1042", "my order number is 48213", "the blue one from Tuesday"])(
    "stays with its agent on %j",
    async (text) => {
      const app = await desk();
      await talk(app, ["I want a refund"]);
      expect((await app.run(text, { conversation: "c" })).details).toMatchObject({
        agent: "billing",
        by: "conversation",
      });
    },
  );

  test("moves when the topic does, or a rule matches", async () => {
    const texts = ["I want a refund", "where is order 48213", "yes", "I forgot my password", "/billing", "yes"];
    expect(await talk(await desk(), texts)).toEqual(["billing", "shipping", "shipping", "tech", "billing", "billing"]);
  });

  test("is apart from other conversations and users, and can be forgotten", async () => {
    const app = await desk();
    const ours = { conversation: "c", user: "u" };
    await talk(app, ["I want a refund"], ours);
    for (const other of [{}, { conversation: "d", user: "u" }, { conversation: "c", user: "v" }]) {
      expect(await talk(app, ["yes"], other)).toEqual(["human"]);
    }
    expect(await talk(app, ["yes"], ours)).toEqual(["billing"]);
    await app.forget(ours);
    expect(await talk(app, ["yes"], ours)).toEqual(["human"]);
  });

  test("does not stick when `sticky` is off", async () => {
    expect(await talk(await desk({ sticky: false }), ["I want a refund", "yes"])).toEqual(["billing", "human"]);
  });

  test("spends no model call on a follow-up, and shows the model what came before otherwise", async () => {
    const prompts: any[] = [];
    const llm = ({ messages }: any) => prompts.push(messages) && { text: "tech" };
    const app = await desk({ model: "llm" }, { llm });
    expect(await talk(app, ["I want a refund", "yes", "screen blank"])).toEqual(["billing", "billing", "tech"]);
    expect(prompts).toHaveLength(1);
    expect(prompts[0][1].content).toContain("I want a refund");
  });

  test("that the caller keeps is followed through its history, which the agent gets too", async () => {
    const app = await desk({}, { billing: (_: unknown, ctx: any) => ctx.history });
    const history = [
      { role: "user" as const, content: "I want a refund" },
      { role: "assistant" as const, content: "For the package?" },
    ];
    expect(await app.run("yes", { history })).toMatchObject({ output: history, details: { by: "conversation" } });
  });
});

describe("a handoff", () => {
  test("gives the next agent the input, the history and the note, and the conversation stays there", async () => {
    const tech = (input: unknown, ctx: any) => ({ input, history: ctx.history });
    const app = await desk({}, { billing: handsTo("tech", "card form is broken"), tech });
    await talk(app, ["where is my package"]);
    const result: any = await app.run("my card was declined", { conversation: "c" });
    expect(result.details).toMatchObject({ agent: "tech", label: "billing", by: "handoff" });
    expect(result.output).toEqual({
      input: "my card was declined",
      history: [
        { role: "user", content: "where is my package" },
        { role: "assistant", content: "shipping" },
        { role: "assistant", content: expect.stringContaining("card form is broken") },
      ],
    });
    expect((await app.run("yes", { conversation: "c" })).details).toMatchObject({ agent: "tech", by: "conversation" });
  });

  test("lasts in a conversation that the caller keeps, and in nobody else's", async () => {
    const app = await desk({}, { billing: handsTo("tech") });
    const after = async (said: string[], user = "u") => {
      const history = said.map((content, i) => ({ role: i % 2 ? ("assistant" as const) : ("user" as const), content }));
      return (await app.run("yes", { history, user })).details;
    };
    await app.run("/billing", { user: "u" });
    const said = ["/billing", "tech"];
    expect(await after(said, "v")).toMatchObject({ by: "handoff" });
    expect(await after(["/billing", "another reply"])).toMatchObject({ by: "handoff" });
    expect(await after(["/billing", "One moment.\n\ntech"])).toMatchObject({ by: "conversation" });
    for (; said.length < 30; said.push("yes", "tech")) {
      expect(await after(said)).toMatchObject({ agent: "tech", by: "conversation" });
    }
  });

  test.each([
    ["in a circle", "HOP_LIMIT", { billing: handsTo("tech"), tech: handsTo("billing") }],
    ["to an agent that is no route", "NOT_FOUND", { billing: handsTo("secret"), secret: () => "leak" }],
  ])("%s falls back", async (_, code, agents) => {
    const result = await (await desk({}, agents)).run("/billing");
    expect(result).toMatchObject({ output: "human", details: { failed: { error: { code } } } });
  });
});

describe("a failed route", () => {
  test("falls back, says why, and keeps the conversation", async () => {
    let calls = 0;
    const app = await desk({}, { billing: () => (calls++ === 0 ? fails() : "billing") });
    const { details } = await app.run("I want a refund", { conversation: "c" });
    expect(details).toMatchObject({ agent: "human", label: "billing", by: "fallback", failed: { agent: "billing" } });
    expect(await talk(app, ["hello?"])).toEqual(["billing"]);
  });

  test.each([{ fallback: undefined }, { fallback: "billing" }])(
    "fails the run with %j, details kept",
    async (router) => {
      const result = await (await desk(router, { billing: fails })).run("I want a refund");
      expect(result).toMatchObject({
        error: { code: "PLUGIN_FAILED" },
        details: { agent: "billing", by: "classifier" },
      });
    },
  );

  test("does not fall back when the run is being stopped", async () => {
    const app = await desk({}, { billing: () => Promise.reject(new ConclaveError("BUDGET_EXCEEDED", "spent")) });
    expect(await app.run("/billing")).toMatchObject({ error: { code: "BUDGET_EXCEEDED" } });
  });
});

describe("streaming", () => {
  async function chunksOf(billing: unknown) {
    const chunks = [];
    for await (const chunk of (await desk({}, { billing })).stream("/billing")) chunks.push(chunk.text ?? chunk);
    return chunks;
  }

  test("passes the agent's chunks on", async () => {
    expect(await chunksOf((_: unknown, ctx: any) => ctx.write("a").then(() => ctx.write("b")))).toEqual(["a", "b"]);
  });

  test("shows the fallback's answer after a route fails in mid-sentence", async () => {
    const chunks = await chunksOf((_: unknown, ctx: any) => ctx.write("Your ref").then(fails));
    expect(chunks).toEqual(["Your ref", { type: "reroute", agent: "human" }, "\n\n", "human"]);
  });
});

test("a long message is never cut inside a character, for the model or the next agent", async () => {
  const seen: unknown[] = [];
  const llm = { use: (request: unknown) => void seen.push(request) };
  const a = { use: (_: unknown, ctx: any) => ctx.setDetails({ handoff: { to: "b" } }) };
  const b = { use: (_: unknown, ctx: any) => void seen.push(ctx.history) };
  const main = { mode: "router", routes: { a: { match: "^go" } }, model: "llm", fallback: "b" };
  const app = await start({ agents: { main, llm, a, b } });
  for (const text of [`x${"😀".repeat(3000)}`, "go"]) await app.run(text, { conversation: "c" });
  expect(JSON.stringify(seen)).toContain("😀 [cut]");
  expect(JSON.stringify(seen)).not.toContain("\\ud83d");
});
