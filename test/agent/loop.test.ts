import { scriptedModel } from "conclave-agents/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { calling, double, drain, startApp, startScripted } from "./helpers.js";

test("an agent asks the model, runs its tools, and repeats until it answers", async () => {
  const usage = { inputTokens: 5, outputTokens: 1 };
  const script = [{ ...calling(["double", { n: 2 }]), usage }, calling(["double", { n: 4 }]), { text: "8", usage }];
  const { app, said } = await startScripted(script, { instructions: "Do sums.", tools: ["double"] }, { double });
  expect(await app.run({ start: 2 })).toMatchObject({ output: "8", usage: { inputTokens: 10, outputTokens: 2 } });
  expect(said(2)).toEqual(["Do sums.", '{"start":2}', "", 4, "", 8]);
});

test("text and tool events stream in order", async () => {
  const script = [
    { text: "One moment.", ...calling(["double", { n: 2 }]) },
    { reasoning: "Easy.", text: "It is 4" },
  ];
  const { app } = await startScripted(script, { tools: ["double"] }, { double });
  const { chunks } = await drain(app.stream("go"));
  const text = (...words: string[]) => words.map((word) => ({ type: "text", text: word }));
  expect(chunks).toEqual([
    ...text("One ", "moment."),
    { type: "tool-call", id: "call_1_0", name: "double", arguments: '{"n":2}' },
    { type: "tool-result", id: "call_1_0", name: "double", output: 4 },
    { type: "reasoning", text: "Easy." },
    ...text("It ", "is ", "4"),
  ]);
});

test.each([null, "text", { text: 1 }, { toolCalls: [{ name: "x", arguments: {} }] }])(
  "a model that answers %j is named",
  async (reply) => {
    const app = await startApp({ llm: { use: () => reply } }, { model: "llm" });
    const error = { code: "INVALID_OUTPUT", message: expect.stringContaining('"llm" is used as a model') };
    expect(await app.run("go")).toMatchObject({ error });
  },
);

test("an agent that runs out of steps falls back or abstains, while a spent budget stops the run", async () => {
  const llm = { use: () => ({ toolCalls: [{ id: "1", name: "ok", arguments: "" }] }) };
  const desk = { mode: "router", routes: { main: { match: "." } }, fallback: "ok" };
  const panel = { mode: "debate", members: ["main", "ok"] };
  const app = await startApp({ llm, ok: { use: () => "A" } }, { model: "llm", tools: ["ok"] }, { desk, panel });
  for (const agent of ["desk", "panel"]) {
    expect(await app.run("go", { agent })).toMatchObject({ output: "A" });
    expect(await app.run("go", { agent, budget: { steps: 3 } })).toMatchObject({ error: { code: "BUDGET_EXCEEDED" } });
  }
});

describe("a model that never stops calling tools", () => {
  async function runaway(budget?: object) {
    const counts = { asked: 0, ran: 0 };
    const llm = (_: unknown, ctx: any) => {
      counts.asked++;
      ctx.addUsage({ outputTokens: 10, cost: 1 });
      return { toolCalls: [{ id: "a", name: "tick", arguments: "" }] };
    };
    const app = await startApp(
      { llm: { use: llm }, tick: { use: () => counts.ran++ } },
      { model: "llm", tools: ["tick"] },
    );
    expect(await app.run("go", { budget })).toMatchObject({ error: { code: "BUDGET_EXCEEDED" } });
    return counts;
  }

  test("is stopped after 50 steps, before tools whose results nobody would read", async () => {
    expect(await runaway()).toEqual({ asked: 50, ran: 49 });
  });

  test.each([{ steps: 3 }, { tokens: 25 }, { cost: 2.5 }])("is stopped by a budget of %j", async (budget) => {
    expect((await runaway(budget)).asked).toBe(3);
  });
});

test("a budget covers the agents that an agent calls", async () => {
  const script = [calling(["helper", { input: "a" }]), "done by the helper"];
  const { app } = await startScripted(
    script,
    { tools: ["helper"], budget: { steps: 2 } },
    {},
    { helper: { model: "llm" } },
  );
  expect(await app.run("go")).toMatchObject({ error: { code: "BUDGET_EXCEEDED" } });
});

describe("structured output", () => {
  const output = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };

  test.each([output, z.object({ n: z.int() })])(
    "is described to the model, and read out of a code fence",
    async (schema) => {
      const { app, requests, said } = await startScripted(['Here:\n```json\n{"n": 1}\n```'], { output: schema });
      expect(await app.run("go")).toMatchObject({ output: { n: 1 } });
      expect(said(0)[0]).toContain('"required":["n"]');
      expect(requests[0].schema).toMatchObject(output);
    },
  );

  test("is read after reasoning that the server left in the text", async () => {
    const { app } = await startScripted(['<think>One, I think.</think>\n{"n": 1}'], { output });
    expect(await app.run("go")).toMatchObject({ output: { n: 1 } });
  });

  test("is repaired once, unseen by the reader and by later turns", async () => {
    const { app, said } = await startScripted(['{"n":"one"}', '{"n":1}', '{"n":2}'], { output });
    expect(await drain(app.stream("go", { conversation: "c" }))).toMatchObject({
      text: "",
      result: { output: { n: 1 } },
    });
    expect(said(1).at(-1)).toMatch(/could not be used: n: must be integer/);
    await app.run("again", { conversation: "c" });
    expect(said(2).slice(1)).toEqual(["go", '{"n":1}', "again"]);
  });

  test("fails when the repair does", async () => {
    const { app } = await startScripted(["one", "{}"], { output });
    expect(await app.run("go")).toMatchObject({ error: { code: "INVALID_OUTPUT" } });
  });

  test.each([
    [{ properties: { n: { minimum: 3 } } }, '{"n":1}', "n: must be >= 3"],
    [{ type: "object", required: ["n"] }, "{}", "required property 'n'"],
    [{ $ref: "#/definitions/size", definitions: { size: { enum: ["S"] } } }, '"M"', '(["S"])'],
    [{ $schema: "http://json-schema.org/draft-07/schema#", format: "date" }, '"soon"', 'format "date"'],
  ])("is held to all of %j", async (schema, answer, problem) => {
    const { app } = await startScripted([answer, answer], { output: schema });
    expect(await app.run("go")).toMatchObject({ error: { message: expect.stringContaining(problem) } });
  });

  test("may come from a parser, whose complaint the model gets", async () => {
    const parse = (text: string) => {
      if (!text.startsWith("n=")) throw new Error("start with n=");
      return { n: Number(text.slice(2)) };
    };
    const { app, said } = await startScripted(["7", "n=7"], { output, parser: "parse" }, { parse: { use: parse } });
    expect(await app.run("go")).toMatchObject({ output: { n: 7 } });
    expect(said(1).at(-1)).toContain("start with n=");
  });

  test("with a schema that cannot be checked stops the start", async () => {
    await expect(startScripted([], { output: { type: "strng" } })).rejects.toThrow(/output.*strng/);
  });
});

describe("step and reset", () => {
  const options = { conversation: "c" };

  test("step takes a turn one model request at a time, and it is remembered like any other", async () => {
    const { app, said } = await startScripted(
      [calling(["double", { n: 2 }]), "4", "yes"],
      { tools: ["double"] },
      { double },
    );
    expect(await app.run({ $op: "step", input: "2 x 2?" }, options)).toMatchObject({
      output: { done: false, messages: [{ toolCalls: [{ name: "double" }] }, { role: "tool", content: 4 }] },
    });
    expect(await app.run({ $op: "step" }, options)).toMatchObject({ output: { done: true, output: "4" } });
    expect(await app.run({ $op: "step" }, options)).toMatchObject({ error: { code: "INVALID_INPUT" } });
    await app.run("sure?", options);
    expect(said(2)).toEqual(["2 x 2?", "", 4, "4", "sure?"]);
  });

  test("reset forgets one conversation", async () => {
    const { app, said } = await startScripted(["a", "b", "c", "d"]);
    for (const conversation of ["c", "other"]) await app.run("first", { conversation });
    expect(await app.run({ $op: "reset" }, options)).toMatchObject({ ok: true });
    for (const conversation of ["c", "other"]) await app.run("second", { conversation });
    expect([said(2), said(3)]).toEqual([["second"], ["first", "b", "second"]]);
  });

  test("need a conversation", async () => {
    const { app } = await startScripted([]);
    await expect(app.request("main", { $op: "reset" })).rejects.toThrow("needs a conversation");
  });

  test.each([
    { $op: "add", path: "/a" },
    { $op: null },
    { $op: "reset", device: "router" },
    { $op: "reset", input: "x" },
    { $op: "step", input: "x", size: 2 },
  ])("%j is the user's data, and reaches the model", async (input) => {
    const { app, said } = await startScripted([{ text: "seen" }]);
    expect(await app.run(input, { conversation: "c" })).toMatchObject({ output: "seen" });
    expect(said(0).at(-1)).toBe(JSON.stringify(input));
  });
});

test("the scripted model fails on an unexpected request and on an unused step", async () => {
  const model = scriptedModel(["only"]);
  const app = await startApp({ llm: { use: model } }, { model: "llm" });
  expect(model.assertDone).toThrow("1 step(s), but got 0");
  await app.run("one");
  model.assertDone();
  expect(await app.run("two")).toMatchObject({ error: { message: expect.stringContaining("but got 2") } });
  expect(model.assertDone).toThrow("but got 2");
});
