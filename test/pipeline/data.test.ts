import { describe, expect, test } from "vitest";
import { gate } from "../support.js";
import { echo, pipeline } from "./support.js";

async function map(template, input) {
  const app = await pipeline([{ agent: "echo", input: template }], { echo });
  return app.run(input);
}

describe("input", () => {
  test("a path alone keeps its type, and one inside text becomes text", async () => {
    const template = { n: "{{ input.n }}", s: "{{input.n}} of {{ input.tags }}", l: ["{{ input.tags[1] }}", 7] };
    expect(await map(template, { n: 2, tags: ["a", "b"] })).toMatchObject({
      output: { n: 2, s: '2 of ["a","b"]', l: ["b", 7] },
    });
  });

  test("braces in the data are not filled in", async () => {
    const input = { text: "{{ input.secret }} $&", secret: "s" };
    expect(await map("Say: {{ input.text }}", input)).toMatchObject({ output: "Say: {{ input.secret }} $&" });
  });

  test("an absent field fails the stage, unless its path ends in ?", async () => {
    expect(await map("{{ input.nmae }}", { name: "x" })).toMatchObject({
      error: { code: "INVALID_INPUT", message: 'stage "echo": "input" has no "nmae"; did you mean "name"?' },
    });
    expect(await map(["{{ input.a.b? }}", "{{ input.constructor? }}"], {})).toMatchObject({ output: [null, null] });
  });

  test("a name in quotes may hold dots and marks, and any name can be a key", async () => {
    const row = { "No.": 7, "Resolved?": "yes", "a > b": [1, 2] };
    const template = JSON.parse('{ "__proto__": "{{ input[\\"No.\\"] }}" }');
    const { output } = (await map([template, '{{ input["Resolved?"] }} {{ input["a > b"][1] }}'], row)) as any;
    expect(JSON.stringify(output)).toBe('[{"__proto__":7},"yes 2"]');
  });

  test("a stage waits for a stage that it reads, whose id may have dots", async () => {
    const app = await pipeline(
      [
        { agent: "echo", input: "{{ math.add.sum }}" },
        { agent: "math.add", needs: [] },
      ],
      { echo, "math.add": ([a, b]) => ({ sum: a + b }) },
      { output: { total: "{{ echo }}", terms: "{{ input.length }}" } },
    );
    expect(await app.run([1, 2])).toMatchObject({ output: { total: 3, terms: 2 } });
  });

  test("details: true gives the agent's details beside its output", async () => {
    const label = (input, ctx) => ctx.setDetails({ label: "billing" }) ?? input;
    const app = await pipeline([{ agent: "label", details: true }], { label });
    expect(await app.run("x")).toMatchObject({ output: { output: "x", details: { label: "billing" } } });
  });
});

describe("when", () => {
  const cells = { blank: "", yes: "TRUE", no: "false", zero: "0", nothingOwed: "0.00" };
  const input = { score: 0.7, cell: "12", label: "billing", tags: ["a"], none: [], limit: 0.5, ...cells };

  test.each([
    ["input.tags", true],
    ["input.none", false],
    ["input.absent", false],
    [{ "input.label": "billing", "input.cell": 12 }, true],
    [{ "input.label": "billing", "input.cell": 13 }, false],
    [{ "input.label": ["sales", "billing"] }, true],
    [{ "input.label": { ne: "billing" } }, false],
    [{ "input.score": { gt: "{{ input.limit }}", lte: 0.7 } }, true],
    [{ "input.cell": { lt: 9 } }, false],
    [{ "input.absent": { lt: 9 } }, false],
    [{ "input.blank": { lt: 9 } }, false],
    [{ "input.yes": true, "input.no": false }, true],
    ["input.no", false],
    ["input.zero", false],
    ["input.nothingOwed", false],
    ["input.cell", true],
    [{ "input.absent": { exists: false } }, true],
    [{ "input.tags": { contains: "a" }, "input.label": { contains: "bill" } }, true],
    [{ any: ["input.none", { not: "input.absent" }] }, true],
    [{ all: ["input.none", "input.tags"] }, false],
  ])("%j is %s", async (when, holds) => {
    const app = await pipeline([{ agent: "ran", when }], { ran: () => "ran" });
    expect(await app.run(input)).toMatchObject({ output: holds ? "ran" : input });
  });

  test("ordering what is no number is an error, not a quiet no", async () => {
    const app = await pipeline([{ agent: "echo", when: { "input.label": { gt: 1 } } }], { echo });
    expect(await app.run(input)).toMatchObject({ error: { code: "INVALID_INPUT" } });
  });

  test("a join runs after a skipped branch, and sees null for it", async () => {
    const app = await pipeline(
      [
        { id: "big", agent: "echo", needs: [], when: { input: { gte: 10 } } },
        { id: "small", agent: "echo", needs: [], when: { input: { lt: 10 } } },
        { agent: "echo", needs: ["big", "small"] },
      ],
      { echo },
    );
    expect(await app.run(3)).toMatchObject({ output: { big: null, small: 3 }, details: { skipped: ["big"] } });
  });
});

describe("each", () => {
  test("keeps the order of the list, with no more than `concurrency` under way", async () => {
    const lastStarted = gate();
    let [running, most] = [0, 0];
    const square = async (n) => {
      most = Math.max(most, ++running);
      if (n === 19) lastStarted.open();
      await (n === 0 ? lastStarted : new Promise(setImmediate));
      running--;
      return n * n;
    };
    const app = await pipeline([{ agent: "square", each: true, concurrency: 3 }], { square });
    const numbers = [...Array(20).keys()];
    expect(await app.run(numbers)).toMatchObject({ output: numbers.map((n) => n * n) });
    expect(most).toBe(3);
  });

  test("input and when can read the item and its index", async () => {
    const stage = { agent: "echo", each: "input.rows", when: "item.open", input: "{{ index }}: {{ item.text }}" };
    const app = await pipeline([stage], { echo });
    const rows = [{ text: "a" }, { text: "b", open: true }];
    expect(await app.run({ rows })).toMatchObject({ output: [null, "1: b"] });
    expect(await app.run({ rows: [] })).toMatchObject({ ok: true, output: [] });
    expect(await app.run({ rows: "ab" })).toMatchObject({
      error: { message: expect.stringMatching(/list, not text/) },
    });
  });

  test("a failed item is named and stops the rest, or is null under skip", async () => {
    const seen: number[] = [];
    const invert = (n) => (seen.push(n) && n ? 1 / n : Promise.reject(new Error("zero")));
    const strict = await pipeline([{ agent: "invert", each: true, concurrency: 1 }], { invert });
    expect(await strict.run([1, 0, 2])).toMatchObject({ error: { message: 'stage "invert": item 1: zero' } });
    expect(seen).toEqual([1, 0]);

    const lenient = await pipeline([{ agent: "invert", each: true, onError: "skip" }], { invert });
    expect(await lenient.run([1, 0, 2])).toMatchObject({
      output: [1, null, 0.5],
      details: { failures: 1, recovered: [{ step: "invert[1]", error: { message: "zero" } }] },
    });
  });
});
