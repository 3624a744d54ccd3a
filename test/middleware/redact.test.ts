import { expect, test } from "vitest";
import { behind, streamed } from "./support.js";

const address = "ann@example.org";

test("the plugin sees neither the input's nor the history's private text", async () => {
  const app = await behind("redact", { output: false }, (input, ctx) => [input, ctx.history, address]);
  expect(await app.run({ from: address }, { history: [{ role: "user", content: `I am ${address}` }] })).toMatchObject({
    output: [{ from: "[email]" }, [{ role: "user", content: "I am [email]" }], address],
  });
});

test("the caller sees none in the output, the details or the chunks, wherever they are cut", async () => {
  const app = await behind("redact", { input: false }, async (input, ctx) => {
    for (const text of `Write to ${input}`) {
      await ctx.write(text);
      await ctx.write({ type: "reasoning", text });
    }
    await ctx.write({ type: "tool-result", output: input });
    ctx.setDetails({ transcript: [input] });
    return { input, length: input.length };
  });
  const result = await streamed(app.stream(address));
  expect(result).toMatchObject({
    text: "Write to [email]",
    output: { input: "[email]", length: address.length },
    details: { transcript: ["[email]"] },
  });
  expect(JSON.stringify(result)).not.toMatch(/@|ann/);
});

test("text ends at a tool call, so its last word neither comes late nor hides what follows", async () => {
  const app = await behind("redact", {}, async (_, ctx) => {
    for (const chunk of ["Fetching the key", { type: "tool-call" }, `sk-${"a1".repeat(16)}`]) await ctx.write(chunk);
  });
  const { chunks } = await streamed(app.stream(1));
  expect(chunks.map(({ text = "|" }) => text).join("")).toBe("Fetching the key|[secret]");
});

test("a failure shows none in its message, nor half a match in the stream", async () => {
  const app = await behind("redact", {}, async (_, ctx) => {
    await ctx.write("Try ann@exam");
    throw { code: "NOT_FOUND", message: `no account for ${address}` };
  });
  expect(await streamed(app.stream(1))).toMatchObject({
    text: "Try ",
    error: { code: "NOT_FOUND", message: "no account for [email]" },
  });
});

test("patterns can be chosen and added", async () => {
  const patterns = ["card", { match: "ord-\\d+", flags: "i", replace: "[order]" }];
  const app = await behind("redact", { patterns }, (input) => input);
  expect(await app.run(`ORD-12, 4111111111111111, ${address}`)).toMatchObject({
    output: `[order], [card], ${address}`,
  });
});

test.each([
  ["emial", 'did you mean "email"?'],
  [{ match: "(" }, "patterns.0.match: Invalid regular expression"],
])("the pattern %j stops the start", async (pattern, message) => {
  await expect(behind("redact", { patterns: [pattern] }, () => 1)).rejects.toThrow(message);
});

test("the log of a failure shows none, not in its stack either", async () => {
  const app = await behind("redact", {}, () => Promise.reject(new Error(`no account for ${address}`)));
  await app.run(1);
  expect(JSON.stringify(app.logs)).toContain("no account for [email]");
  expect(JSON.stringify(app.logs)).not.toContain(address);
});
