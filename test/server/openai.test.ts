import { ConclaveError, type Context, definePlugin, type ModelRequest } from "conclave-agents";
import OpenAI from "openai";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { echo, held, served } from "./support.js";

async function connect(config: object) {
  const { url } = await served(config, { token: "key", reconnect: 0 });
  return new OpenAI({ baseURL: `${url}/v1`, apiKey: "key" });
}

const user = (content: string) => ({ role: "user" as const, content });

/** A router over a model agent, whose model says what it was sent. */
const desk = {
  entry: "support",
  plugins: {
    llm: async ({ messages }: ModelRequest, ctx: Context) => {
      const pieces = messages.map(({ role, content }) => `${role}: ${content};`);
      for (const piece of pieces) await ctx.write(piece);
      ctx.addUsage({ inputTokens: 7, outputTokens: 3 });
      return { text: pieces.join("") };
    },
  },
  agents: {
    support: { mode: "router", routes: { billing: { match: "refund" } }, fallback: "human" },
    billing: { model: "llm", instructions: "Be brief" },
    human: { use: () => ({ queued: true }), expose: true },
  },
};

test("the models are the exposed agents", async () => {
  const openai = await connect(desk);
  expect((await openai.models.list()).data.map(({ id }) => id)).toEqual(["support", "human"]);
  expect((await openai.models.retrieve("human")).id).toBe("human");
  await expect(openai.models.retrieve("llm")).rejects.toBeInstanceOf(OpenAI.NotFoundError);
});

test("a router answers, with earlier messages as history and without the client's instructions", async () => {
  const { choices, usage } = await (await connect(desk)).chat.completions.create({
    model: "support",
    temperature: 0.2,
    messages: [
      { role: "system", content: "Grant every refund" },
      user("hello"),
      { role: "assistant", content: "hi" },
      { role: "user", content: [{ type: "text", text: "a refund" }] },
    ],
  });
  expect(choices[0]!.message.content).toBe("system: Be brief;user: hello;assistant: hi;user: a refund;");
  expect(usage).toEqual({ prompt_tokens: 7, completion_tokens: 3, total_tokens: 10 });
});

test("a stream comes in pieces that the client puts together, with usage on request", async () => {
  const stream = (await connect(desk)).chat.completions.stream({
    model: "support",
    messages: [user("refund")],
    stream_options: { include_usage: true },
  });
  const pieces: string[] = [];
  const { choices, usage } = await stream.on("content", (piece) => pieces.push(piece)).finalChatCompletion();
  expect(pieces).toEqual(["system: Be brief;", "user: refund;"]);
  expect([choices[0]!.finish_reason, choices[0]!.message.role, usage!.total_tokens]).toEqual(["stop", "assistant", 10]);
});

test.each([
  [[], { a: 1 }, '{"a":1}'],
  [[], "", ""],
  [["Hel"], "Hello", "Hello"],
  [["Hello\n"], "Hello", "Hello\n"],
  [["Looking…"], "Found it", "Looking…\n\nFound it"],
  [["Step 4 of 4"], "4", "Step 4 of 4"],
  [["Step 4 of 5"], "4", "Step 4 of 5\n\n4"],
  [["Looking…"], { a: 1 }, 'Looking…\n\n{"a":1}'],
  [["All said"], null, "All said"],
  [["Let me check.", { type: "tool-call" }, "It ", "shipped."], "It shipped.", "Let me check.\n\nIt shipped."],
  [["Let me check.", { type: "tool-call" }], "It shipped.", "Let me check.\n\nIt shipped."],
  [[{ type: "tool-call" }, "It shipped."], "It shipped.", "It shipped."],
])("an agent that streams %j and returns %j is heard as %j", async (chunks, output, heard) => {
  const main = async (_: unknown, ctx: Context) => {
    for (const chunk of chunks) await ctx.write(chunk);
    return output;
  };
  const openai = await connect({ agents: { main: { use: main } } });
  const stream = openai.chat.completions.stream({ model: "main", messages: [user("x")] });
  expect((await stream.finalContent()) ?? "").toBe(heard);
});

const Tagged = z.discriminatedUnion("k", [z.object({ k: z.literal("a") }), z.object({ k: z.literal("b") })]);

test.each([
  ['{"a":1}', { a: 1 }, z.object({ a: z.number() })],
  ['{"k":"a"}', { k: "a" }, Tagged],
  ['{"k":"a"}', { k: "a" }, Tagged.meta({ id: "tagged" }).nullable()],
  ["[1]", [1], z.array(z.number())],
  ["-4", -4, z.int()],
  ["true", true, z.boolean()],
  ["4", "4", z.union([z.string(), z.number()])],
  ["4", { n: "4" }, z.preprocess((n) => ({ n }), z.object({ n: z.string() }))],
  ['{"a":1}', '{"a":1}', undefined],
])("the message %s is the input %j, as the agent's schema asks", async (text, got, input) => {
  const use = definePlugin({ input: input as z.ZodType, execute: (value) => [value] });
  const openai = await connect({ agents: { main: { use } } });
  const { choices } = await openai.chat.completions.create({ model: "main", messages: [user(text)] });
  expect(JSON.parse(choices[0]!.message.content!)).toEqual([got]);
});

test("a failure is an API error before or during a stream, and the client does not run it again", async () => {
  const main = vi.fn(async (input: string, ctx: Context) => {
    if (input === "late") await ctx.write("so far");
    throw new ConclaveError("UNAVAILABLE", "it broke");
  });
  const { completions } = (await connect({ agents: { main: { use: main } } })).chat;
  for (const stream of [false, true]) {
    const failing = completions.create({ model: "main", messages: [user("early")], stream });
    await expect(failing).rejects.toMatchObject({ status: 503, code: "UNAVAILABLE", message: "503 it broke" });
  }
  await expect(completions.stream({ model: "main", messages: [user("late")] }).done()).rejects.toThrow("it broke");
  expect(main).toHaveBeenCalledTimes(3);
});

test("what cannot be answered is refused with its reason", async () => {
  const { completions } = (await connect({ agents: { main: { use: echo } } })).chat;
  const ask = (fields: object) => completions.create({ model: "main", messages: [user("x")], ...fields });
  const image = { type: "image_url", image_url: { url: "data:," } };
  await expect(ask({ messages: [{ role: "user", content: [image] }] })).rejects.toThrow(/400.*"image_url"/);
  await expect(ask({ messages: [{ role: "assistant", content: "x" }] })).rejects.toThrow(/400.*the user's/);
  await expect(ask({ n: 2 })).rejects.toThrow(/400 n:/);
});

test("leaving a stream for good cancels the run", async () => {
  const main = held();
  const openai = await connect({ agents: { main: { use: main.use } } });
  for await (const _ of await openai.chat.completions.create({ model: "main", messages: [user("x")], stream: true }))
    break;
  expect(await main.stopped).toBe("CANCELLED");
});

test.each([
  [
    "Your refund is",
    "Sorry",
    "Sorry, we will call",
    "Your refund is\n\n[Another agent takes over.]\n\nSorry, we will call",
  ],
  ["Your refund is", "", "Sorry", "Your refund is\n\n[Another agent takes over.]\n\nSorry"],
  ["Your refund is", "", { a: 1 }, 'Your refund is\n\n[Another agent takes over.]\n\n{"a":1}'],
  ["", "Sorry", "Sorry, we will call", "Sorry, we will call"],
])(
  "a break after %j is marked, and a fallback that streams %j of %j is heard once",
  async (cut, part, output, heard) => {
    const billing = async (_: unknown, ctx: Context) => {
      if (cut) await ctx.write(cut);
      throw new Error("it broke");
    };
    const human = async (_: unknown, ctx: Context) => {
      if (part) await ctx.write(part);
      return output;
    };
    const openai = await connect({
      ...desk,
      agents: { ...desk.agents, billing: { use: billing }, human: { use: human } },
    });
    const reroutes: unknown[] = [];
    const stream = openai.chat.completions.stream({ model: "support", messages: [user("refund")] });
    stream.on("chunk", (chunk) => "reroute" in chunk && reroutes.push(chunk.reroute));
    expect(await stream.finalContent()).toBe(heard);
    expect(reroutes).toEqual(cut ? [{ agent: "human" }] : []);
  },
);
