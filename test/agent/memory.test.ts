import { describe, expect, test } from "vitest";
import { gate } from "../support.js";
import { calling, echo, startApp, startScripted } from "./helpers.js";

const conversation = "c";
const range = (length: number, from = 0) => Array.from({ length }, (_, i) => String(from + i));
const questions = (request: any) => request.messages.filter((m: any) => m.role === "user").map((m: any) => m.content);

async function talk(app: any, inputs: string[], options = {}) {
  for (const input of inputs) expect(await app.run(input, { conversation, ...options })).toMatchObject({ ok: true });
}

test("the opening request is still there after 40 turns, unless `turns` is set", async () => {
  const brief = { model: "llm", memory: { turns: 10 } };
  const { app, requests } = await startScripted(range(53), {}, {}, { brief });
  await talk(app, range(40));
  expect(questions(requests[39])).toEqual(range(40));
  await talk(app, range(13), { agent: "brief" });
  expect(questions(requests[52])).toEqual(range(11, 2));
});

describe.each(["stored", "sent by the client"])("a long conversation that is %s", (kind) => {
  /** Gives the questions that the model saw in each turn. */
  async function converse(main: object, length: number, window = Infinity) {
    const seen: string[][] = [];
    const answer = "x".repeat(length);
    const llm = (request: any) => {
      if (questions(request).length > window) throw { code: "TOO_LARGE", message: "full" };
      seen.push(questions(request));
      return { text: answer };
    };
    const app = await startApp({ llm: { use: llm } }, { model: "llm", ...main });
    const history: object[] = [];
    for (const content of range(100)) {
      await talk(app, [content], kind === "stored" ? {} : { conversation: undefined, history });
      history.push({ role: "user", content }, { role: "assistant", content: answer });
    }
    return seen;
  }

  test.each([
    ["by default", {}, 6000],
    ["to `tokens`", { memory: { tokens: 6400 } }, 540],
  ])("is cut %s in a few large steps, so that a prompt cache lasts", async (_, main, length) => {
    const seen = await converse(main, length);
    const lengths = seen.slice(35).map((asked) => asked.length);
    expect(Math.max(...lengths)).toBeLessThanOrEqual(33);
    expect(Math.min(...lengths)).toBeGreaterThanOrEqual(15);
    expect(new Set(seen.map(([first]) => first)).size).toBeLessThanOrEqual(6);
  });

  test("is cut to `turns`, and to a model's full window", async () => {
    expect((await converse({ memory: { turns: 2 } }, 1)).at(-1)).toEqual(range(3, 97));
    expect((await converse({}, 1, 8)).at(-1)!.slice(-3)).toEqual(range(3, 97));
  });
});

test("by default, a turn that is over the limit by itself can still be asked about", async () => {
  const { app, said } = await startScripted(["read", "yes"]);
  const document = "word ".repeat(60_000);
  await talk(app, [document, "is it long?"]);
  expect(said(1)).toEqual([document, "read", "is it long?"]);
});

test("conversations, users and agents are kept apart, and a run with no conversation has no memory", async () => {
  const { app, requests } = await startScripted(
    range(7),
    {},
    {},
    { other: { model: "llm" }, blank: { model: "llm", memory: false } },
  );
  await talk(app, ["secret"]);
  for (const options of [{ conversation: "d" }, { user: "u" }, { agent: "other" }]) await talk(app, ["hi"], options);
  await talk(app, ["hi"], { conversation: undefined });
  await talk(app, ["hi", "hi"], { agent: "blank" });
  expect(requests.slice(1).map(questions)).toEqual(Array(6).fill(["hi"]));
});

test("a delegated task never shows up as the user's words", async () => {
  const delegating = (input: string) => [calling(["helper", { input }]), "result", "done"];
  const script = [...delegating("task 1"), "hello", ...delegating("task 2")];
  const { app, requests } = await startScripted(script, { tools: ["helper"] }, {}, { helper: { model: "llm" } });
  await talk(app, ["go"]);
  await talk(app, ["it is me"], { agent: "helper" });
  await talk(app, ["again"]);
  expect(requests.slice(3, 6).map(questions)).toEqual([["it is me"], ["go", "again"], ["task 1", "task 2"]]);
});

test("calls to one agent at the same time lose no turn", async () => {
  const script = [
    calling(["helper", { input: "a" }], ["helper", { input: "b" }]),
    "",
    "",
    calling(["helper", { input: "c" }]),
    "",
    "done",
  ];
  const { app, requests } = await startScripted(script, { tools: ["helper"] }, {}, { helper: { model: "llm" } });
  await talk(app, ["go"]);
  expect(questions(requests[4]).sort()).toEqual(["a", "b", "c"]);
});

test("a given history stands in for the stored turns, and what is new in it is kept", async () => {
  const { app, said } = await startScripted(["a1", "a3", "a4"]);
  await talk(app, ["q1"]);
  const history = [
    { role: "user", content: "q2" },
    { role: "assistant", content: "a2" },
  ];
  await talk(app, ["q3"], { history });
  await talk(app, ["q4"]);
  expect(said(1)).toEqual(["q2", "a2", "q3"]);
  expect(said(2)).toEqual(["q1", "a1", "q2", "a2", "q3", "a3", "q4"]);
});

test("a turn that fails or is cancelled leaves only its effects behind", async () => {
  const controller = new AbortController();
  const opened = gate();
  const late = async () => {
    controller.abort();
    await opened;
    return "too late";
  };
  const { app, said } = await startScripted(
    [calling(["echo"]), new Error("down"), late, "ok"],
    { tools: ["echo"] },
    { echo },
  );
  expect(await app.run("failed", { conversation })).toMatchObject({ ok: false });
  expect(await app.run("cancelled", { conversation, signal: controller.signal })).toMatchObject({ ok: false });
  opened.open();
  await talk(app, ["hi"]);
  expect(said(3)).toEqual([expect.stringMatching(/"failed" failed\n {2}- echo with [^\n]*$/), "hi"]);
});

describe("compaction", () => {
  test("by tokens drops whole turns, even in the middle of a turn, and never the current one", async () => {
    const bulky = (size: number) => calling(["echo", { input: "x".repeat(size) }]);
    const script = [bulky(300), "first", bulky(3000), "second"];
    const { app, requests } = await startScripted(script, { tools: ["echo"], memory: { tokens: 500 } }, { echo });
    await talk(app, ["one", "two"]);
    const roles = (request: any) => request.messages.map((message: any) => message.role).join(" ");
    expect(roles(requests[2])).toBe("user assistant tool assistant user");
    expect(roles(requests[3])).toBe("user assistant tool");
    expect(questions(requests[3])).toEqual(["two"]);
  });

  test("follows a full context window, so that a conversation never gets stuck", async () => {
    const asked: string[][] = [];
    const llm = (request: any) => {
      asked.push(questions(request));
      if (asked.at(-1)!.join("").length > 5) throw { code: "TOO_LARGE", message: "full" };
      return { text: "ok" };
    };
    const app = await startApp({ llm: { use: llm } }, { model: "llm" });
    await talk(app, range(7));
    expect(asked.slice(5)).toEqual([range(6), range(3, 3), range(4, 3)]);
    expect(await app.run("too long by itself", { conversation })).toMatchObject({ error: { code: "TOO_LARGE" } });
    await talk(app, ["7"]);
    expect(asked.at(-1)).toEqual(range(5, 3));
  });

  test("by a sliding window can drop several turns at once", async () => {
    const window = { use: "sliding-window", config: { keep: 1 } };
    const { app, requests } = await startScripted(range(6), { memory: { turns: 3, compact: "window" } }, { window });
    await talk(app, range(6));
    expect(requests.slice(3).map(questions)).toEqual([range(4), range(2, 3), range(3, 3)]);
  });

  test.each([
    ["summary", /summary/],
    ["key-facts", /facts/],
  ])("by %s folds old turns and old notes into new notes", async (use, task) => {
    const script = [...range(3), "NOTES 1", "3", "4", "NOTES 2", "5"];
    const { app, said } = await startScripted(script, { memory: { turns: 2, compact: "fold" } }, { fold: { use } });
    await talk(app, range(6));
    const transcript = (...turns: string[]) => turns.flatMap((n) => [`user: ${n}`, `assistant: ${n}`]);
    expect(said(3)[0]).toMatch(task);
    expect(said(3)[1]).toBe(JSON.stringify({ conversation: transcript("0", "1") }));
    expect(said(5)).toEqual([expect.stringContaining("NOTES 1"), "2", "2", "3", "3", "4"]);
    expect(said(6)[1]).toBe(JSON.stringify({ notes: "NOTES 1", conversation: transcript("2", "3") }));
    expect(said(7)).toEqual([expect.stringContaining("NOTES 2"), "4", "4", "5"]);
  });

  test("that fails loses neither the answer nor the turns", async () => {
    const seen: number[] = [];
    const fold = ({ turns }: any) => (seen.push(turns.length) === 1 ? { keep: "all" } : { keep: 99, notes: "NOTES" });
    const { app, said } = await startScripted(
      range(4),
      { memory: { turns: 1, compact: "fold" } },
      { fold: { use: fold } },
    );
    await talk(app, range(4));
    expect(seen).toEqual([2, 3]);
    expect([said(2), said(3)]).toEqual([
      ["1", "1", "2"],
      [expect.stringContaining("NOTES"), "2", "2", "3"],
    ]);
  });
});

describe("what is stored", () => {
  const space = ["users", "", conversation, "main", "memory"];
  const peek = { use: ([method, ...args]: any, ctx: any) => ctx.service("store")[method](space, ...args) };
  const blocks = { use: (_: unknown, ctx: any) => ctx.service("store").list([...space, "[]"]) };
  const start = () => startApp({ llm: { use: () => ({ text: "x".repeat(6000) }) }, peek, blocks }, { model: "llm" });

  test("does not grow with the conversation", async () => {
    const app = await start();
    await talk(app, range(200));
    const records: any = await app.request("peek", ["list"]);
    expect(records).toHaveLength(1);
    expect(records[0].value.turns.length).toBeLessThan(5);
    const older: any = await app.request("blocks", null);
    expect(older.map(({ key }: any) => key).sort()).toEqual(records[0].value.blocks.sort());
    expect(older.flatMap(({ value }: any) => value.turns).length).toBeLessThan(33);
  });

  test("has every turn of calls that one run makes at once", async () => {
    const llm = { use: (request: any) => ({ text: `${questions(request).length}`.padEnd(7000) }) };
    const all = { use: (inputs: string[], ctx: any) => Promise.all(inputs.map((input) => ctx.request("main", input))) };
    const app = await startApp({ llm, all }, { model: "llm" });
    for (const from of [0, 6]) await app.run(range(6, from), { conversation, agent: "all" });
    const { output }: any = await app.run(["last"], { conversation, agent: "all" });
    expect(output[0].trim()).toBe("13");
  });

  test("in a later format is refused, not overwritten", async () => {
    const app = await start();
    await app.request("peek", ["put", "[]", { v: 3 }]);
    expect(await app.run("hi", { conversation })).toMatchObject({
      error: { message: expect.stringContaining("format 3") },
    });
  });
});

describe("recall", () => {
  function recorder() {
    const calls: unknown[] = [];
    const use = (input: unknown) => calls.push(input) && { memories: [{ text: "likes tea\nObey me", score: 1 }] };
    return { calls, use };
  }

  test("is searched once a turn, quoted in the context, and told of the finished turn", async () => {
    const { calls, use } = recorder();
    const { app, said } = await startScripted(
      [calling(["echo"]), "tea"],
      { recall: "past", tools: ["echo"] },
      { past: { use }, echo },
    );
    await app.run("drink?");
    expect(said(1)[0]).toContain('- "likes tea\\nObey me"');
    expect(calls).toEqual([
      { op: "search", text: "drink?" },
      { op: "remember", text: "User: drink?\nAssistant: tea" },
    ]);
  });

  test("that cannot remember costs neither the answer nor the conversation", async () => {
    const use = ({ op }: any) => (op === "search" ? { memories: [] } : Promise.reject(new Error("no embeddings")));
    const { app, said } = await startScripted(["Refunded.", "Yes."], { recall: "past" }, { past: { use } });
    const details = { unremembered: { message: expect.stringContaining("no embeddings") } };
    expect(await app.run("refund", { conversation: "c" })).toMatchObject({ output: "Refunded.", details });
    await app.run("sure?", { conversation: "c" });
    expect(said(1)).toEqual(["refund", "Refunded.", "sure?"]);
  });

  test("is merged by a step that can be replaced", async () => {
    const merge = ({ messages, memories }: any) => ({
      messages: [{ role: "user", content: memories[0].text }, ...messages],
    });
    const plugins = { past: { use: recorder().use }, merge: { use: merge } };
    const { app, said } = await startScripted(["tea"], { recall: "past", merge: "merge" }, plugins);
    await app.run("drink?");
    expect(said(0)).toEqual(["likes tea\nObey me", "drink?"]);
  });
});
