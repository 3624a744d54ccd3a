// Chats whose clients name no conversation, and send their whole history.
import { filePart } from "conclave-agents";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { served } from "../server/support.js";
import { start } from "../support.js";
import { desk, HANDED, PASSED_ON } from "./desk.js";

async function chats(config?: { reply: string }, bot?: unknown) {
  const { agents, ...rest } = desk(bot);
  const { app, url } = await served({ ...rest, agents: { ...agents, human: { use: "human", config } } });
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat;
  const chat =
    (messages: OpenAI.ChatCompletionMessageParam[] = [], user?: string) =>
    async (content: string) => {
      messages.push({ role: "user", content });
      const reply = (await completions.create({ model: "main", messages, user })).choices[0]?.message.content;
      messages.push({ role: "assistant", content: reply });
      return reply;
    };
  return { app, chat };
}

test("a chat client that sends only history stays with people until they release it", async () => {
  const { app, chat } = await chats();
  const send = chat();
  const said = ["my order", "a person", "order 77", "order 78"];
  const replies = ["bot: my order", expect.stringContaining(HANDED), PASSED_ON, PASSED_ON];
  for (const [i, text] of said.entries()) expect(await send(text)).toEqual(replies[i]);
  const [handoff, ...others] = (await app.handoffs.list()).handoffs;
  expect(others).toEqual([]);
  const transcript = await app.conversations.read(handoff!);
  expect(transcript.map(({ content }) => content)).toEqual(said.flatMap((text, i) => [text, replies[i]]));
  await app.handoffs.release(handoff!);
  for (const text of ["thanks", "bye"]) expect(await send(text)).toBe(`bot: ${text}`);
});

test("a chat is continued only by its own user, who has had the desk's reply, and may edit their last message", async () => {
  const { app, chat } = await chats({ reply: HANDED });
  await chat([], "ada")("a person");
  const after = (content: string, user?: string) =>
    chat(
      [
        { role: "user", content: "a person" },
        { role: "assistant", content },
      ],
      user,
    );
  expect(await after(HANDED, "bob")("order 1")).toBe("bot: order 1");
  expect(await after("No.", "ada")("order 2")).toBe("bot: order 2");
  for (const _ of [1, 2]) expect(await after(HANDED, "ada")("order 3")).toBe(PASSED_ON);
  expect(await after("No.", "ada")("order 4")).toBe("bot: order 4");
  expect(await after(HANDED, "ada")("order 4")).toBe(PASSED_ON);
  const edited = after(HANDED, "ada");
  for (const text of ["a person, please", "order 5"]) expect(await edited(text)).toBe(PASSED_ON);
  expect((await app.handoffs.list()).total).toBe(1);
});

test.each([undefined, { reply: "Ihr Vorgang: {conversation}" }, { reply: "Einen Moment, bitte." }])(
  "two customers with no user and the same words each keep one entry in the queue, though they edit: %j",
  async (config) => {
    const { app, chat } = await chats(config);
    const histories: OpenAI.ChatCompletionMessageParam[][] = [[], []];
    for (const history of histories) await chat(history)("a person");
    for (const [n, history] of histories.entries()) await chat(history)(`order ${n}`);
    for (const [n, history] of histories.entries()) {
      history.splice(-2);
      expect(await chat(history)(`a person, about order ${n}`)).toBe(PASSED_ON);
      expect(await chat(history)(`thanks ${n}`)).toBe(PASSED_ON);
    }
    const { handoffs } = await app.handoffs.list();
    const transcripts = await Promise.all(handoffs.map(({ conversation }) => app.conversations.read({ conversation })));
    expect(transcripts.map((all) => all.flatMap(({ role, content }) => (role === "user" ? content : [])))).toEqual(
      [0, 1].map((n) => ["a person", `order ${n}`, `a person, about order ${n}`, `thanks ${n}`]),
    );
    // Whoever knows only the words is not let in.
    const guessed = histories[0]!.map((said, at) => (at === 1 ? { ...said, content: HANDED } : said));
    expect(await chat(guessed as (typeof histories)[0])("my order")).toBe("bot: my order");
  },
);

test.each([
  ["an object", { status: "passed on" }],
  ["text", "A colleague will reply."],
])("customers with no user are kept apart by an agent that gives %s in place of the reference", async (_, output) => {
  const main = async (text: string, ctx: any) => ctx.request("human", text).then(() => output);
  const app = await start({ agents: { main, human: { use: "human" } } });
  const history = [
    { role: "user", content: "a person" },
    { role: "assistant", content: typeof output === "string" ? output : JSON.stringify(output) },
  ] as const;
  for (const runId of ["ada", "bob"]) await app.run("a person", { runId });
  await app.run("I am Ada, of 1 Mill Lane", { history: [...history] });
  expect(JSON.stringify(await app.conversations.read({ conversation: "run-bob" }))).not.toContain("Mill Lane");
  expect((await app.handoffs.list()).handoffs.at(-1)?.last.content).toContain("Mill Lane");
});

test.each([undefined, "ada"])("a chat stays with people who got it after a question: %s", async (user) => {
  const { app, chat } = await chats(undefined, async (_: unknown, ctx: any) => {
    await ctx.question({ text: "Which one?" });
    ctx.setDetails({ handoff: "human" });
  });
  const send = chat([], user);
  expect(await send("my order")).toBe("Which one?");
  expect(await send("77")).toContain(HANDED);
  expect(await send("the order was a gift")).toBe(PASSED_ON);
  const { handoffs } = await app.handoffs.list();
  expect(handoffs).toMatchObject([{ last: { content: "the order was a gift" } }]);
  const transcript = (await app.conversations.read(handoffs[0]!)).map(({ content }) => content);
  expect(transcript.slice(0, -3)).toEqual(["my order", "Which one?", "77"]);
});

test.each(["conversation", "run"])("deleting a desk's %s takes the answers that were sent before it", async (what) => {
  const { app, chat } = await chats(undefined, async (_: unknown, ctx: any) => {
    await ctx.question({ text: "Which one?", schema: { type: "integer" } });
    ctx.setDetails({ handoff: "human" });
  });
  const [send, other] = [chat(), chat()];
  for (const text of ["my order", "card 4111", "77"]) await send(text);
  for (const text of ["another order", "no idea"]) await other(text);
  const [{ conversation, runId }] = (await app.handoffs.list()).handoffs;
  await (what === "run" ? app.runs.delete(runId) : app.conversations.delete({ conversation }));
  const left = await (await app.store()).list(["runs"]);
  expect(left.map(({ value }) => value.input).sort()).toEqual(["another order", "no idea"]);
});

test.each([
  ["previous_response_id", "ada"],
  ["previous_response_id", undefined],
  ["history", undefined],
])("a chat whose words are redacted goes on by %s, as %s", async (by, user) => {
  const bot = async (_: unknown, ctx: any) => {
    await ctx.question({ text: "Is it bob@example.com?" });
    ctx.setDetails({ handoff: "human" });
  };
  const { app, url } = await served({ ...desk(bot), plugins: { redact: "redact" }, middleware: ["redact"] });
  const { responses } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" });
  const history: OpenAI.Responses.EasyInputMessage[] = [];
  let previous: string | undefined;
  const send = async (content: string) => {
    history.push({ role: "user", content });
    const sent = by === "history" ? { input: history } : { input: content, previous_response_id: previous };
    const { id, output_text } = await responses.create({ model: "main", user, ...sent });
    previous = id;
    history.push({ role: "assistant", content: output_text });
    return output_text;
  };
  expect(await send("my order, for ada@example.com")).toContain("Is it");
  expect(await send("no, ada@example.com")).toContain(HANDED);
  for (const text of ["or ada@example.org", "my order"]) expect(await send(text)).toBe(PASSED_ON);
  expect((await app.handoffs.list()).total).toBe(1);
});

test.each([undefined, "ada"])(
  "a chat stays in its conversation with the staff's replies in its history: %s",
  async (user) => {
    const { app, chat } = await chats();
    const history: OpenAI.ChatCompletionMessageParam[] = [];
    await chat(history, user)("a person");
    for (const content of ["Which lamp is it?", "See https://shop.example/how-to-run-a-factory-reset-on-a-lamp"]) {
      history.push({ role: "assistant", content });
      expect(await chat(history, user)("my order")).toBe(PASSED_ON);
    }
    expect((await app.handoffs.list()).total).toBe(1);
  },
);

test.each(["", "chat:", "shop.example/"])(
  "a reference is followed if its client has named the run: %j",
  async (prefix) => {
    const app = await start(desk());
    const histories = [];
    for (const n of [1, 2]) {
      const { output } = await app.run("a person", { runId: prefix + n });
      histories.push([
        { role: "user", content: "a person" },
        { role: "assistant", content: output },
      ]);
    }
    for (const [n, history] of histories.entries()) {
      const { details } = await app.run("my order", { history });
      expect(details.conversation).toBe(`run-${prefix}${n + 1}`);
    }
  },
);

test("staff see a photo that a chat with no conversation sent before the handoff", async () => {
  const app = await start(desk());
  const parts = [filePart(Buffer.from("png"), "image/png")];
  await app.run("a person", { runId: "a", history: [{ role: "user", content: "[image]", parts }] });
  expect((await app.conversations.read({ conversation: "run-a" }))[0]?.content).toEqual({ parts });
});
