import { type EvaluatedRow, type EvaluateOptions, evaluate, exportCases, type ScorerSpec } from "conclave-agents";
import { describe, expect, test } from "vitest";
import { start } from "../support.js";

const echo = (input: unknown) => input;

async function scored(config: object, rows: object[], options: EvaluateOptions) {
  const all: EvaluatedRow[] = [];
  const settings = { field: "q", expect: "a", onRow: (row: EvaluatedRow) => all.push(row), ...options };
  return { ...(await evaluate(await start(config), rows, settings)), all };
}

const marks = async (scorer: ScorerSpec, pairs: unknown[][]) => {
  const rows = pairs.map(([q, a]) => ({ q, a }));
  return (await scored({ agents: { main: echo } }, rows, { scorers: [scorer] })).all.map(({ correct }) => correct);
};

test.each<[ScorerSpec, [output: unknown, expected: unknown, mark: boolean | null][]]>([
  [
    { use: "answer" },
    [
      ["So \\boxed{18}.", "16 - 3 - 4 = 9, and 9 * 2 = 18\n#### 18", true],
      ["9", "9 * 2\n#### 18", false],
    ],
  ],
  [
    { use: "contains" },
    [
      ["Sent  BACK today", "sent back", true],
      ["a b", '["a", "c"]', false],
      ["a", "", null],
    ],
  ],
  [
    { use: "contains", config: { text: "sorry", absent: true } },
    [
      ["Sorry!", "", false],
      ["Done", "", true],
    ],
  ],
  [
    { use: "pattern" },
    [
      ["order A-12", "[A-Z]-\\d+", true],
      ["none", "\\d", false],
      ["x", "(", null],
    ],
  ],
  [
    { use: "number", config: { tolerance: 0.1 } },
    [
      ["It costs $1,200.05", 1200, true],
      ["-3", 3, false],
      ["1/2", "0.45", true],
      ["The answer is 1 000.", 1000, true],
      ["The answer is \\frac{1}{2}", 2, false],
      ["\\boxed{\\frac{1}{2}}", 0.5, true],
      ["none", 1, false],
      [1, "n/a", null],
    ],
  ],
  [
    { use: "fields" },
    [
      ['```json\n{"a": {"b": 1}, "c": 2}\n```', '{"a":{"b":1}}', true],
      [{ a: [1, 2] }, { a: [1] }, false],
      ["no JSON", { a: null }, false],
    ],
  ],
  [
    { use: ({ output }) => output as number },
    [
      [0.7, 0, true],
      [0.2, 0, false],
      [7, 0, null],
    ],
  ],
])("the scorer %j", async (scorer, cases) => {
  expect(await marks(scorer, cases)).toEqual(cases.map(([, , mark]) => mark));
});

test("the tool calls of a model agent are scored by name and input, and an unexpected one fails", async () => {
  const model = ({ messages }: any) => {
    const names: string[] = messages.at(-1).role === "user" ? messages.at(-1).content.split(" ") : [];
    return { text: "done", toolCalls: names.map((name) => ({ id: name, name, arguments: '{"order":7,"note":"x"}' })) };
  };
  const tool = async () => ({ ok: true });
  const { z } = await import("zod");
  const entry = { use: { input: z.object({ order: z.number(), note: z.string() }), execute: tool } };
  const config = {
    plugins: { model, look: entry, pay: entry },
    agents: { main: { model: "model", tools: ["look", "pay"] } },
  };
  const rows = [
    { q: "look pay", a: ["look", { name: "pay", input: { order: 7 } }] },
    { q: "pay", a: [{ name: "pay", arguments: '{"order":8}' }] },
    { q: "look pay", a: "look" },
    { q: "pay look", a: ["look", "pay"] },
  ];
  const scorers = ["tools", { use: "tools", name: "loose", config: { ordered: false, extra: true } }];
  const { all } = await scored(config, rows, { scorers });
  expect(all.map(({ scores }) => `${scores.tools?.pass} ${scores.loose?.pass}`)).toEqual([
    "true true",
    "false false",
    "false true",
    "false true",
  ]);
});

describe("a model as the scorer", () => {
  const withJudge = (judge: (material: any) => unknown) => ({
    agents: { main: echo },
    plugins: {
      model({ messages }: any, ctx: any) {
        ctx.addUsage({ inputTokens: 10, cost: 0.5 });
        return { text: JSON.stringify(judge(JSON.parse(messages[1].content))) };
      },
    },
  });

  test("its cost is counted apart, and its failure is not the agent's", async () => {
    const config = withJudge(({ output }) =>
      output === "odd" ? "I refuse" : { reason: "tone", pass: output === "kind" },
    );
    const rows = ["kind", "rude", "odd"].map((q) => ({ q }));
    const scorers = [{ use: "judge", config: { model: "model", rubric: "It is polite." } }];
    const result = await scored(config, rows, { expect: undefined, scorers, min: 0.5 });
    expect(result).toMatchObject({ total: 2, correct: 1, failed: 0, unscored: 1, passed: false });
    expect(result.usage).toEqual({ inputTokens: 0, outputTokens: 0 });
    expect(result.scorers).toMatchObject([{ name: "judge", failed: 1, usage: { cost: 1.5 } }]);
    expect(result.mistakes).toMatchObject([{ input: "rude", reason: "judge: tone" }]);
  });

  test("pairwise judging asks in both orders, so a judge that always picks the first gives a tie", async () => {
    const config = withJudge(({ a, b }) => ({ reason: "", winner: a.length >= b.length ? "a" : "b" }));
    const rows = ["long", "so", "x"].map((q) => ({ q, a: "ab" }));
    const { all } = await scored(config, rows, { scorers: [{ use: "pairwise", config: { model: "model" } }] });
    expect(all.map(({ scores }) => scores.pairwise?.score)).toEqual([1, 0.5, 0]);
  });

  test("similarity is the cosine of the two embeddings", async () => {
    const model = ({ embed }: any) => ({ vectors: embed.map((text: string) => JSON.parse(text)) });
    const rows = ["[6,8]", "[1,0]"].map((q) => ({ q, a: "[3,4]" }));
    const scorers = [{ use: "similarity", config: { model: "model" } }];
    const { all } = await scored({ plugins: { model }, agents: { main: echo } }, rows, { scorers });
    expect(all.map(({ scores }) => scores.similarity)).toMatchObject([
      { score: 1, pass: true },
      { score: 0.6, pass: false },
    ]);
  });
});

test("a judge is measured against labels by agreement and kappa", async () => {
  const cells = [
    [20, "PASS", "yes"],
    [5, "PASS", "no"],
    [10, { pass: false }, "yes"],
    [15, "Fail.", "no"],
  ] as const;
  const rows = cells.flatMap(([length, q, a]) => Array.from({ length }, () => ({ q, a })));
  const { judge } = await scored({ agents: { main: echo } }, rows, { judge: true });
  expect(judge).toMatchObject({ agreement: 0.7, kappa: expect.closeTo(0.4, 9) });
});

test("a judge of pairs that always picks the first is shown to be biased", async () => {
  const rows = [1, 1, "B"].map((a) => ({ q: "?", a, x: "one", y: "two" }));
  const { judge } = await scored({ agents: { main: () => "Output (a)" } }, rows, { pairwise: ["x", "y"] });
  expect(judge).toMatchObject({
    agreement: 0.5,
    kappa: 0,
    position: { consistency: { accuracy: 0 }, first: { accuracy: 1 } },
  });
});

test("several agents are compared on the same rows, and repeating rows finds no more than running them once", async () => {
  const agents = { main: echo, other: (n: number) => (n < 4 ? -1 : n) };
  const rows = Array.from({ length: 20 }, (_, q) => ({ q, a: q }));
  const run = async (trials: number) => (await scored({ agents }, rows, { agent: ["main", "other"], trials })).agents!;
  const [once, often] = [await run(1), await run(5)];
  expect(once).toMatchObject([
    { agent: "main", correct: 20 },
    { agent: "other", versusFirst: { lost: 4, change: -0.2, p: 0.125 } },
  ]);
  expect(often[1]).toMatchObject({ total: 100, interval: once[1]!.interval, versusFirst: { lost: 20, p: 0.125 } });
});

test("trials give pass@k and pass^k", async () => {
  let calls = 0;
  const { passes } = await scored({ agents: { main: () => calls++ % 2 } }, [{ q: 0, a: 1 }], { trials: 4 });
  expect(passes?.map(({ any, all }) => [any.accuracy, all.accuracy].map((share) => Math.round(6 * share)))).toEqual([
    [3, 3],
    [5, 1],
    [6, 0],
    [6, 0],
  ]);
});

test("an evaluation leaves the app as it found it", async () => {
  const app = await start({
    agents: { main: { mode: "debate", members: ["one", "two"], rounds: 1 }, one: () => "A", two: () => "B" },
  });
  const rows = Array.from({ length: 30 }, (_, q) => ({ q, a: "B" }));
  const names = app.plugins().map(({ name }) => name);
  expect((await evaluate(app, rows, { expect: "a", fit: rows })).correct).toBe(30);
  await evaluate(app, rows, { scorers: [() => true] });
  expect([app.plugins().map(({ name }) => name), await app.request("main", "?")]).toEqual([names, "A"]);
});

test("a plugin that sends replies to customers hears nothing of an evaluation", async () => {
  const heard: unknown[] = [];
  const on = {
    "message.received": ({ input }: any) => heard.push(input),
    "reply.ready": ({ output }: any) => heard.push(output),
  };
  const app = await start({ plugins: { channel: { on } }, agents: { main: echo } });
  for (const record of [true, false])
    await evaluate(app, [{ q: "row", a: "row" }], { field: "q", expect: "a", record });
  await app.run("real");
  await app.close();
  expect(heard).toEqual(["real", "real"]);
});

test("a call that staff approved only with an edit is not exported as approved", async () => {
  const app = await start({
    agents: { main: { mode: "pipeline", stages: ["pay"] }, pay: { use: echo, approval: true } },
  });
  for (const input of [undefined, 10]) await app.runs.approve((await app.run(1000)).runId, { input });
  const approvals = [];
  for await (const row of exportCases(app)) approvals.push(row.approvals);
  expect(approvals).toEqual([[{ output: 1000 }], [false]]);
});
