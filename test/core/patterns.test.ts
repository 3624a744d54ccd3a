import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compileNative, type Matcher } from "#protocol/patterns/job.js";
import { compileLinear } from "#protocol/patterns/linear.js";
import { glob } from "#protocol/util/text.js";
import { start } from "../support.js";

const NESTED = String.raw`^(\w+\s?)+\?$`;
const SENTENCE = "I would like to know when the parcel that I ordered last week will finally arrive at my house.";
const says = (text: string) => ({ use: () => text });

function router(match: string) {
  return start({
    plugins: { hit: says("hit"), miss: says("miss") },
    agents: { main: { mode: "router", routes: { hit: { match } }, fallback: "miss" } },
  });
}

describe("a route's match", () => {
  test("gives the right answer where a backtracking search would never end", async () => {
    const app = await router(NESTED);
    expect(await app.run(SENTENCE)).toMatchObject({ output: "miss" });
    expect(await app.run("where is it?")).toMatchObject({ output: "hit" });
    expect(await app.run("hi", { history: [{ role: "user", content: SENTENCE }] })).toMatchObject({ output: "miss" });
  });

  test("lets a short message overtake a long one, and reads the long one to its end", async () => {
    const app = await router("refund.*order");
    const ended: unknown[] = [];
    const send = async (text: string) => ended.push(await app.run(text));
    await Promise.all([send(`${"refund ".repeat(40_000)}\nREFUND my order`), send("hello")]);
    expect(ended).toMatchObject([{ output: "miss" }, { output: "hit" }]);
  });

  test("keeps lookaround and backreferences, on short and long text", async () => {
    const app = await router(String.raw`(?<!no )\b(\w+) \1\b`);
    for (const lead of ["", "a b ".repeat(200_000)]) {
      expect(await app.run(`${lead}very very late`)).toMatchObject({ output: "hit" });
      expect(await app.run(`${lead}no very very late`)).toMatchObject({ output: "miss" });
    }
  });

  test("that no engine can finish fails that message alone", async () => {
    const app = await router(`(?=.)${NESTED}`);
    expect(await app.run(SENTENCE)).toMatchObject({
      error: { code: "TIMEOUT", retryable: false, message: expect.stringContaining("without lookaround") },
    });
    expect(await app.run("where is it?")).toMatchObject({ output: "hit" });
  });
});

test("a debate's extract finds an answer past a line on which it backtracks", async () => {
  const app = await start({
    plugins: { member: says(`${SENTENCE}\nwhy not?`) },
    agents: { main: { mode: "debate", members: ["member"], extract: String.raw`^((?:\w+ ?)+)\?$` } },
  });
  expect(await app.run("q")).toMatchObject({ output: "why not" });
});

test("a JSON Schema's patterns refuse a value on which they backtrack, and are told apart", async () => {
  const replies = [
    { q: SENTENCE, n: "1" },
    { q: "why?", n: "why?" },
    { q: "why?", n: "1" },
  ];
  const output = { properties: { q: { pattern: NESTED }, n: { pattern: "^\\d$" } } };
  const app = await start({
    plugins: { llm: { use: () => ({ text: JSON.stringify(replies.shift()) }) } },
    agents: { main: { model: "llm", output } },
  });
  expect(await app.run("q")).toMatchObject({ error: { message: expect.stringContaining("n: must match") } });
  expect(await app.run("q")).toMatchObject({ output: { q: "why?", n: "1" } });
});

test("redact keeps the order of chunks that are searched in a thread", async () => {
  const pieces = [SENTENCE, " Is it here? ", "x".repeat(300), ". Done."];
  const middleware = [{ use: "redact", config: { patterns: [{ match: String.raw`\b(\w+ ?)+\?` }] } }];
  const use = (_: unknown, ctx: any) => {
    for (const text of pieces) ctx.write({ type: "text", text });
    return pieces.join("");
  };
  const app = await start({ agents: { main: { use, middleware } } });
  const chunks: unknown[] = [];
  const result = await app.run("q", { onChunk: ({ text }) => void chunks.push(text) });
  const streamed = chunks.join("");
  expect(streamed).toBe(pieces.join("").replace("Is it here?", "[redacted]"));
  expect(result).toMatchObject({ output: streamed });
});

test("redact finds a card at the end of a text that is too long for the host", async () => {
  const app = await start({ middleware: ["redact"], agents: { main: { use: (text: string) => text.slice(-8) } } });
  expect(await app.run(`${"word ".repeat(200_000)}a 4111 1111 1111 1111`)).toMatchObject({ output: "a [card]" });
});

test("a glob with many stars refuses a long name that nearly matches", () => {
  const pattern = glob("a*a*a*a*a*a*-b");
  expect(pattern.test("a".repeat(100_000))).toBe(false);
  expect(["aaaaaa-b", "a.a1aaaa-b-b", "aaaaa-b"].map((name) => pattern.test(name))).toEqual([true, true, false]);
});

test("the linear engine finds what JavaScript's finds", () => {
  const atom = fc.constantFrom(
    ..."a b É . \\s \\S \\w \\W \\d [^a] [\\s\\d] [^\\S] [^] (a|ab) (?:b|1) \\u00e9".split(" "),
  );
  const repeated = fc.tuple(atom, fc.constantFrom("", "", "*", "+", "?", "{1,2}", "+?")).map((parts) => parts.join(""));
  const source = fc.array(fc.oneof(repeated, repeated, fc.constantFrom("^", "$", "\\b")), {
    minLength: 1,
    maxLength: 4,
  });
  const text = fc.string({ unit: fc.constantFrom(..."abAé1 \xa0\n\r-"), maxLength: 8 });
  const found = (pattern: Matcher, each: string) => {
    const match = pattern.exec(each);
    return match && [match.index, pattern.lastIndex, ...Array.from(match)];
  };
  const flags = fc.constantFrom("g", "gi", "gm", "gs", "giu");
  const property = fc.property(source, flags, text, (parts, flag, each) => {
    const linear = compileLinear(parts.join(""), flag);
    expect(linear).not.toBeInstanceOf(RegExp);
    expect(found(linear, each)).toEqual(found(compileNative(parts.join(""), flag), each));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
