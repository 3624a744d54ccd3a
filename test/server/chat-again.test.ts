import { AbstractChat, type ChatState, DefaultChatTransport, type UIMessage } from "ai";
import { ConclaveError, type Context } from "conclave-agents";
import { scriptedModel } from "conclave-agents/testing";
import { expect, test } from "vitest";
import { gate, until } from "../support.js";
import { served } from "./support.js";

/** What `useChat` runs, without React. */
class Chat extends AbstractChat<UIMessage> {
  constructor(url: string, messages: UIMessage[] = []) {
    const set = (next: UIMessage[]) => {
      state.messages = next;
    };
    const state: ChatState<UIMessage> = {
      status: "ready",
      error: undefined,
      messages,
      pushMessage: (message) => set([...state.messages, message]),
      popMessage: () => set(state.messages.slice(0, -1)),
      replaceMessage: (at, message) => set(state.messages.with(at, structuredClone(message))),
      snapshot: structuredClone,
    };
    super({ id: "c", state, transport: new DefaultChatTransport({ api: `${url}/api/chat` }) });
  }

  get reply(): string {
    return this.error?.message ?? this.lastMessage!.parts.map((part) => ("text" in part ? part.text : "")).join("");
  }

  say = (text: string, more = {}) => this.sendMessage({ text, ...more }).then(() => this.reply);
  edit = (at: number, text: string) => this.say(text, { messageId: this.messages[at]!.id });
  again = () => this.regenerate().then(() => this.reply);
}

const form = async (_: unknown, ctx: Context) => {
  const order = await ctx.question({ text: "Which order?", schema: { type: "integer" } });
  return `${await ctx.question({ text: "How much?", schema: { type: "number" } })} for ${order}`;
};

async function asked() {
  const { app, url } = await served({ agents: { main: form } });
  const chat = new Chat(url);
  await chat.say("refund");
  return { app, url, chat };
}

test("an answer that is regenerated or clicked twice does not answer the next question", async () => {
  const { chat } = await asked();
  await Promise.all([chat.say("1042"), chat.say("1042")]);
  expect(chat.reply).toBe("How much?");
  await chat.regenerate({ messageId: chat.messages[2]!.id });
  expect(chat.reply).toBe("How much?");
  expect(await chat.say("40")).toBe("40 for 1042");
});

test("a tab that shows an answered question is shown the next, and does not answer it", async () => {
  const { url, chat } = await asked();
  const stale = new Chat(url, chat.messages);
  await chat.say("1042");
  expect(await stale.say("1042")).toMatch(/before you saw this question. How much\?$/);
  expect(await stale.say("40")).toBe("40 for 1042");
});

test("an edit withdraws the question that it takes off the screen, and answers one that is still there", async () => {
  const { app, chat } = await asked();
  await chat.say("1042");
  expect(await chat.edit(2, "1043")).toBe("Which order?");
  await chat.say("1o43");
  expect(await chat.edit(4, "1043")).toBe("How much?");
  expect(await chat.say("40")).toBe("40 for 1043");
  expect(await app.runs.waits()).toMatchObject({ total: 0 });
});

test("an edit that goes back to an earlier wording leaves only its own question open", async () => {
  const { app, chat } = await asked();
  expect([await chat.edit(0, "refund me"), await chat.edit(0, "refund")]).toEqual(["Which order?", "Which order?"]);
  expect(await app.runs.waits()).toMatchObject({ total: 1 });
  await chat.say("1042");
  await chat.edit(2, "1043");
  expect(await chat.edit(2, "1042")).toBe("Which order?");
  expect([await chat.say("1042"), await chat.say("40")]).toEqual(["How much?", "40 for 1042"]);
  expect(await app.runs.waits()).toMatchObject({ total: 0 });
});

test("regenerating gives a new answer until a run has had an effect, and an edit is told of that effect", async () => {
  let paid = 0;
  const model = scriptedModel(["One", "Two", { toolCalls: [{ name: "pay", input: {} }] }, "Paid", "Paid already"]);
  const { url } = await served({
    plugins: { llm: { use: model }, memories: { use: "recall" }, pay: () => `payment ${++paid}` },
    agents: { main: { model: "llm", tools: ["pay"], recall: "memories" } },
  });
  const chat = new Chat(url);
  const replies = [await chat.say("refnud"), await chat.again(), await chat.again(), await chat.again()];
  expect([...replies, await chat.edit(0, "refund"), paid]).toEqual(["One", "Two", "Paid", "Paid", "Paid already", 1]);
  expect(model.requests.at(-1)!.messages).toContainEqual(expect.objectContaining({ content: "payment 1" }));
});

test.each(["was stopped", "failed"])("a message that is typed again after its reply %s pays once", async (end) => {
  let [paid, outages] = [0, end === "failed" ? 1 : 0];
  const release = gate();
  const main = async (_: unknown, ctx: Context) => {
    await ctx.request("pay");
    await ctx.write("One moment");
    await release;
    if (outages-- > 0) throw new ConclaveError("UNAVAILABLE", "the model is away");
    return "Refunded";
  };
  const chat = new Chat((await served({ plugins: { pay: () => ++paid }, agents: { main } })).url);
  const first = chat.say("refund");
  await until(() => chat.reply === "One moment");
  if (end === "was stopped") await chat.stop();
  release.open();
  await first;
  expect([await chat.say("refund"), paid]).toEqual(["Refunded", 1]);
  await chat.say("refund");
  expect(paid).toBe(2);
});

test("a file that was refused does not spoil the messages after it", async () => {
  const main = (input: unknown, { history = [] }: Context) => [...history.map(({ content }) => content), input].join();
  const chat = new Chat((await served({ agents: { main } })).url);
  const files = [{ type: "file", mediaType: "text/csv", filename: "a.csv", url: "data:text/csv;base64,Y2Fm6Q==" }];
  expect(await chat.say("see this", { files })).toContain("is not UTF-8");
  expect(await chat.say("hello")).toBe('[file "a.csv" (text/csv), not shown]\nsee this,hello');
});

test("a question that was asked while the customer was away is shown before it takes an answer", async () => {
  const main = async (_: unknown, ctx: Context) =>
    `${await ctx.request("pay")} to ${await ctx.question({ text: "To where?" })}`;
  const { app, url } = await served({ plugins: { pay: { use: () => "Paid", approval: true } }, agents: { main } });
  const chat = new Chat(url);
  await chat.say("refund");
  await app.runs.approve((await app.runs.waits()).waits[0]!.id);
  expect(await chat.say("hello")).toMatch(/To where\?$/);
  expect(await chat.say("my card")).toBe("Paid to my card");
});

test("the words beside a photo are searched and previewed", async () => {
  const { url, call } = await served({ agents: { main: () => "ok" } });
  const files = [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${"A".repeat(8000)}` }];
  await new Chat(url).say("It came broken", { files });
  expect((await call("/v1/runs?words=broken")).body.runs).toMatchObject([
    { preview: "[image (image/png), not shown]\nIt came broken" },
  ]);
});
