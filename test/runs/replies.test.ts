import { definePlugin, filePart } from "conclave-agents";
import { scriptedModel } from "conclave-agents/testing";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { servedWithAuth } from "../server/identities.js";
import { served } from "../server/support.js";
import { cli, gate, project, start, until } from "../support.js";

const refund = async (_: unknown, ctx: any) => {
  const amount = await ctx.question({ text: "How much?", schema: { type: "number", maximum: 100 } });
  return `${amount} for ${await ctx.question({ text: "Why?" })}`;
};
const DESK = {
  record: true,
  agents: {
    main: { mode: "router", routes: { refund: { match: "refund" }, shipping: { match: "parcel" } }, fallback: "other" },
    refund,
    shipping: () => "on its way",
    other: () => "other",
  },
};
const asks = (text: string) => ({ error: { code: "PAUSED" }, details: { questions: [{ text }] } });

describe("in a conversation", () => {
  const talk = async (config: object = DESK) => {
    const app = await start(config);
    return { app, say: (text: string, more = {}) => app.run(text, { conversation: "c", user: "u", ...more }) };
  };

  test("the next message answers, and the transcript has it all", async () => {
    const { app, say } = await talk();
    expect(await say("a refund please")).toMatchObject(asks("How much?"));
    expect(await say("400")).toMatchObject({ details: { refused: "must be <= 100" } });
    expect(await say("$40")).toMatchObject(asks("Why?"));
    expect(await say("it broke")).toMatchObject({ output: "40 for it broke" });
    const transcript = await app.conversations.read({ conversation: "c", user: "u" });
    expect(transcript.map(({ content }) => content)).toEqual([
      ...["a refund please", "How much?", "400", "That answer does not fit: must be <= 100. How much?"],
      ...["$40", "Why?", "it broke", "40 for it broke"],
    ]);
  });

  test("a change of subject, another user and another conversation leave the question waiting", async () => {
    const { say } = await talk();
    await say("refund");
    expect(await say("I would like to know where my parcel is")).toMatchObject({ ok: true });
    await say("40");
    expect(await say("my parcel is late")).toMatchObject({ output: "on its way" });
    expect(await say("any news?")).toMatchObject({ output: "on its way" });
    expect(await say("mine", { user: "v" })).toMatchObject({ output: "other" });
    expect(await say("mine", { conversation: "d" })).toMatchObject({ output: "other" });
    expect(await say("it broke")).toMatchObject({ output: "40 for it broke" });
  });

  test("a message that is sent again answers nothing else", async () => {
    const { say } = await talk();
    for (const _ of [1, 2]) expect(await say("refund", { runId: "first" })).toMatchObject(asks("How much?"));
    for (const _ of [1, 2]) expect(await say("40", { runId: "second" })).toMatchObject(asks("Why?"));
  });

  test("a message that was sent before a question was asked does not answer it", async () => {
    const [entered, release] = [gate(), gate()];
    const main = async (_: unknown, ctx: any) => {
      await ctx.question({ text: "A refund?", schema: { type: "boolean" } });
      entered.open();
      await release;
      return ctx.question({ text: "Close your account too?", schema: { type: "boolean" } });
    };
    const { say } = await talk({ record: true, agents: { main } });
    await say("hello");
    const first = say("yes");
    await entered;
    const [second, sentAt] = [say("yes", { runId: "early" }), Date.now()];
    await until(() => Date.now() > sentAt);
    release.open();
    for (const result of [await first, await second, await say("yes", { runId: "early" })])
      expect(result).toMatchObject(asks("Close your account too?"));
    expect(await say("maybe")).toMatchObject({ details: { refused: 'must be "yes" or "no"' } });
    expect(await say("no")).toMatchObject({ output: false });
  });

  test.each([
    ["Japanese digits", "４０"],
    ["Arabic digits", "٤٠"],
    ["words beside a photo", { parts: [{ type: "text", text: "40" }, filePart(Buffer.from("png"), "image/png")] }],
  ])("%s are read as a number", async (_, answer) => {
    const { say } = await talk();
    await say("refund");
    await say(answer as string);
    expect(await say("it broke")).toMatchObject({ output: "40 for it broke" });
  });

  test("an answer that is given by the run's id is in the transcript, and reaches a follower once", async () => {
    const { app, say } = await talk();
    const id = { conversation: "c", user: "u" };
    const { runId } = await say("refund");
    const follower = app.conversations.follow(id);
    const next = async (count: number) => {
      const contents = [];
      while (contents.length < count) contents.push((await follower.next()).value.content);
      return contents;
    };
    expect(await next(2)).toEqual(["refund", "How much?"]);
    await app.runs.answer(runId, 40);
    expect(await next(2)).toEqual([40, "Why?"]);
    await app.runs.answer(runId, "it broke");
    expect(await next(2)).toEqual(["it broke", "40 for it broke"]);
    const contents = (await app.conversations.read(id)).map(({ content }) => content);
    expect(contents).toEqual(["refund", "How much?", 40, "Why?", "it broke", "40 for it broke"]);
  });

  test("a follow-up goes to the desk whose run is waiting, and the router keeps both turns", async () => {
    const refund = (input: string, ctx: any) => {
      if (input === "refund") return ctx.request("pay");
      if (input === "over") ctx.setDetails({ handoff: { to: "other" } });
      return "still waiting";
    };
    const other = (_: unknown, ctx: any) => ctx.history.map(({ content }: any) => content);
    const plugins = { pay: { use: () => "paid", approval: true } };
    const { app, say } = await talk({ ...DESK, plugins, agents: { ...DESK.agents, refund, other } });
    await say("parcel");
    const { runId } = await say("refund");
    expect(await say("any news?")).toMatchObject({ output: "still waiting" });
    await app.runs.approve(runId);
    expect(await say("over")).toMatchObject({
      output: ["parcel", "on its way", "any news?", "still waiting", "refund", "paid"],
    });
  });

  test("a question to the staff is not the user's to answer", async () => {
    const main = (input: string, ctx: any) => (input === "go" ? ctx.question({ text: "OK?", to: "staff" }) : input);
    const { app, say } = await talk({ record: true, agents: { main } });
    await say("go");
    expect(await say("yes")).toMatchObject({ output: "yes" });
    expect(await app.runs.waits()).toMatchObject({ total: 1 });
  });

  test("a model is told what is pending, then what was edited, and remembers the outcome", async () => {
    const pay = { toolCalls: [{ name: "pay", input: { amount: 40 } }] };
    const model = scriptedModel([pay, "It is waiting.", "Refunded 30.", "You are welcome."]);
    const { app, say } = await talk({
      record: true,
      plugins: { llm: { use: model }, pay: () => "paid" },
      agents: { main: { model: "llm", tools: [{ name: "pay", approval: { when: { amount: { gt: 10 } } } }] } },
    });
    const prompt = (index: number) => JSON.stringify(model.requests[index]?.messages);
    const { runId } = await say("refund my 40");
    await say("any news?");
    expect(prompt(1)).toMatch(/refund my 40.*waits for a person to approve pay with.*40/);
    expect(await app.runs.approve(runId, { input: { amount: 30 } })).toMatchObject({ output: "Refunded 30." });
    expect(prompt(2)).toMatch(/changed the input.*"amount":30/);
    await say("thanks");
    expect(prompt(3)).toContain("Refunded 30.");
    expect(prompt(3)).not.toContain("pending");
  });

  test("a model asks through the built-in tool", async () => {
    const model = scriptedModel([{ toolCalls: [{ name: "ask", input: { input: "Which order?" } }] }, "Found it."]);
    const plugins = { llm: { use: model }, ask: "question" };
    const { say } = await talk({ plugins, agents: { main: { model: "llm", tools: ["ask"] } } });
    expect(await say("where is it")).toMatchObject(asks("Which order?"));
    expect(await say("A-1042")).toMatchObject({ output: "Found it." });
    expect(model.requests[1]?.messages.at(-1)).toMatchObject({ role: "tool", content: "A-1042" });
  });
});

test("two chat clients that name no conversation each answer their own question", async () => {
  const { url } = await served(DESK);
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat;
  const chat = () => {
    const messages: any[] = [];
    return async (content: string) => {
      messages.push({ role: "user", content });
      const { choices } = await completions.create({ model: "main", messages });
      messages.push({ role: "assistant", content: choices[0]?.message.content });
      return messages.at(-1).content;
    };
  };
  const [ana, ben] = [chat(), chat()];
  expect([await ana("refund"), await ben("refund")]).toEqual(["How much?", "How much?"]);
  expect(await ana("lots")).toBe("That answer does not fit: must be number. How much?");
  expect([await ana("10"), await ben("20"), await ana("my parcel")]).toEqual(["Why?", "Why?", "on its way"]);
  expect([await ben("too big"), await ana("too small")]).toEqual(["20 for too big", "10 for too small"]);
});

test("a chat with no user answers a question that a streamed reply has broken into paragraphs", async () => {
  const model = scriptedModel([
    { text: "Refund it?", toolCalls: [{ name: "ask", input: { input: "" } }] },
    "Refunded.",
  ]);
  const plugins = { llm: { use: model }, ask: { use: "question", config: { text: "Refund it? Say yes or no." } } };
  const { url } = await served({ record: true, plugins, agents: { main: { model: "llm", tools: ["ask"] } } });
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat;
  const messages: any[] = [];
  for (const content of ["it broke", "yes"]) {
    messages.push({ role: "user", content });
    messages.push({ role: "assistant", content: await completions.stream({ model: "main", messages }).finalContent() });
  }
  expect(model.requests[1]?.messages.at(-1)).toMatchObject({ role: "tool", content: "yes" });
});

describe("chats that name no conversation, and whose users wrote the same words,", () => {
  const chat = (...texts: string[]) => ({
    history: texts.map((content, at) => ({ role: at % 2 ? ("assistant" as const) : ("user" as const), content })),
  });
  const confirms = async (_: unknown, ctx: any) => {
    const offer = ctx.history?.[1]?.content ?? ctx.runId;
    return `${offer} ${await ctx.question({ text: ctx.history ? "Sure?" : `${ctx.runId}?` })}`;
  };

  test.each([undefined, "ada"])("each answer the question that they were shown: %s", async (user) => {
    const app = await start({ record: true, agents: { main: confirms } });
    for (const runId of ["refund", "close"]) await app.run("help", { runId, user });
    expect(await app.run("yes", { ...chat("help", "refund?"), user })).toMatchObject({ output: "refund yes" });
    expect(await app.run("no", { ...chat("help", "close?"), user })).toMatchObject({ output: "close no" });
  });

  test("do not answer a question that only a stranger was asked", async () => {
    const app = await start({ record: true, agents: { main: confirms } });
    await app.run("help", { runId: "refund" });
    await app.run("yes", chat("help", "Is it about a parcel?"));
    expect(await app.runs.get("refund")).toMatchObject({ status: "paused" });
  });

  test("do not go on with the run of a stranger who was told something else before", async () => {
    const app = await start({ record: true, agents: { main: confirms } });
    for (const offer of ["Ada's lamp", "Bob's desk"]) await app.run("that", chat("help", offer));
    const answer = await app.run("yes", chat("help", "Ada's lamp", "that", "Sure?"));
    expect(answer).toMatchObject({ output: "Ada's lamp yes" });
  });
});

test.each([
  [
    "a photo",
    undefined,
    [
      { type: "text", text: "refund" },
      { type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } },
    ],
  ],
  ["JSON", z.object({ order: z.int() }), '{ "order": 7 }'],
])("a chat that names no conversation and begins with %s can answer its question", async (_, input, content) => {
  const execute = (_: unknown, ctx: any) => ctx.question({ text: "Why?" });
  const { call } = await served({ agents: { main: { use: definePlugin({ input, execute }) } } });
  const messages: object[] = [{ role: "user", content }];
  const reply = async () => (await call("/v1/chat/completions", { model: "main", messages })).body.choices[0].message;
  messages.push(await reply(), { role: "user", content: "it broke" });
  expect(await reply()).toMatchObject({ content: "it broke" });
});

test("over HTTP, waits are listed, answered and kept", async () => {
  const { call } = await served(DESK);
  await call("/v1/runs", { input: "refund", runId: "r" });
  await call("/v1/runs", { input: "refund", runId: "other" });
  const { body } = await call("/v1/waits?limit=1");
  expect(body).toMatchObject({ waits: [{ runId: "r", text: "How much?" }], total: 2 });
  expect((await call(`/v1/waits?after=${body.next}`)).body).toMatchObject({ waits: [{ runId: "other" }] });
  const question = body.waits[0].id;
  const statusOf = async (run: string, value: unknown) =>
    (await call(`/v1/runs/${run}/answer`, { question, value, by: "ana" })).status;
  expect([await statusOf("other", 1), await statusOf("r", "x"), await statusOf("r", 1)]).toEqual([404, 400, 202]);
  expect(await statusOf("r", 2)).toBe(409);
  const decided = { id: question, decision: { by: "ana", answer: 1 } };
  expect((await call("/v1/decisions")).body).toMatchObject({ waits: [decided], total: 1 });
  expect((await call("/v1/runs/r")).body).toMatchObject({ waits: [decided, { text: "Why?" }] });
});

test("a customer answers only their own question, and staff answer under their verified name", async () => {
  const main = async (_: unknown, ctx: any) => [
    await ctx.question({ text: "Yours?" }),
    await ctx.question({ text: "Is this fraud?", to: "staff" }),
  ];
  const { app, ada, bob, sam } = await servedWithAuth({ agents: { main } });
  const { runId } = (await ada.call("/v1/runs", { input: null })).body;
  const path = `/v1/runs/${runId}/answer`;
  expect(await bob.call(path, { value: "bob" })).toMatchObject({ status: 404 });
  expect(JSON.stringify((await ada.call(path, { value: "ada" })).body)).not.toContain("fraud");
  const question = (await sam.call("/v1/waits?to=staff")).body.waits[0].id;
  for (const named of [{}, { question }]) {
    expect(await ada.call(path, { value: "no", ...named })).toMatchObject({ status: 404 });
  }
  expect((await sam.call(path, { value: "sam", by: "the boss" })).body).toMatchObject({ output: ["ada", "sam"] });
  expect((await app.runs.decisions()).waits.map(({ decision }) => decision?.by)).toEqual(["ada", "sam"]);
});

test("the id of a message that answered a question stands for the run that asked", async () => {
  const main = async (_: unknown, ctx: any) =>
    ctx.request("pay", [await ctx.question({ text: "How much?" }), await ctx.question({ text: "Why?" })]);
  const plugins = { pay: { use: (input: unknown) => input, approval: true } };
  const { ada, bob, sam } = await servedWithAuth({ plugins, agents: { main } });
  const { runId } = (await ada.call("/v1/runs", { input: "refund", conversation: "c" })).body;
  const { headers } = await ada.call("/v1/runs", { input: "40", conversation: "c" });
  const path = `/v1/runs/${headers.get("x-run-id")}`;
  expect((await ada.call(path)).body).toMatchObject({ id: runId, status: "paused" });
  expect((await bob.call(path)).status).toBe(404);
  expect((await ada.call(`${path}/answer`, { value: "it broke" })).status).toBe(202);
  expect((await sam.call(`${path}/resume`, {})).status).toBe(202);
  expect((await sam.call(`${path}/approve`, {})).body).toMatchObject({ runId, output: ["40", "it broke"] });
  expect((await sam.call(`${path}/trace`)).body).toMatchObject({ children: [{ plugin: "pay" }] });
});

test.each(["wait", "stream"])("an approved run goes on when the approver hangs up: %s", async (mode) => {
  const [began, finish] = [gate(), gate<string>()];
  const main = { approval: true, use: () => Promise.resolve(began.open()).then(() => finish) };
  const { app, call, send } = await served({ agents: { main } }, { reconnect: 1 });
  await call("/v1/runs", { input: null, runId: "r" });
  const approver = new AbortController();
  const request = send("/v1/runs/r/approve", { mode }, {}, approver.signal).catch(() => {});
  await began;
  approver.abort();
  await request;
  await call("/v1/runs/r");
  finish.open("paid");
  expect(await until(async () => (await app.runs.get("r")).result)).toMatchObject({ output: "paid" });
});

test("from the command line, a question is answered, an input edited, and both are shown afterwards", async () => {
  const cwd = project({
    "pay.mjs": "export default (amount) => 'paid ' + amount;",
    "conclave.yaml": `plugins:
  ask: { use: question, config: { text: How much?, schema: { type: number } } }
  pay: { use: ./pay.mjs, isolation: inline, approval: true }
agents:
  main: { mode: pipeline, stages: [ask, pay] }`,
  });
  const conclave = (...args: string[]) => cli(args, { cwd });
  const [, id] = (await conclave("run", "hi", "--run-id", "r")).stderr.match(/How much\?\s+conclave answer (\S+)/)!;
  expect(await conclave("answer", id!, "lots")).toMatchObject({ code: 2, stderr: expect.stringContaining("not fit") });
  await conclave("answer", id!, "400");
  expect((await conclave("waits")).stdout).toMatch(/approval +main +\d+s +pay 400\n1 of 1/);
  const approved = await conclave("approve", "r", "--edit", "40", "--by", "ana", "--reason", "one item");
  expect(approved.stdout).toBe("paid 40\n");
  for (const args of [
    ["trace", "r"],
    ["waits", "--decided"],
  ]) {
    expect((await conclave(...args)).stdout).toMatch(/approved as 40 by ana at \S+ \(one item\)/);
  }
});

test.each([
  ["an approval", { use: () => "paid", approval: true }, "Your request is waiting for approval."],
  ["the staff", (_: unknown, ctx: any) => ctx.question({ text: "Fraud?", to: "staff" }), "Your request is in hand."],
  ["a timer", (_: unknown, ctx: any) => ctx.sleep("1d"), "Your request is in hand."],
])("a customer is told the same in chat and transcript while a run waits for %s", async (_, main, sentence) => {
  const { ada } = await servedWithAuth({ agents: { main } });
  const message = { id: "m", role: "user", parts: [{ type: "text", text: "refund" }] };
  expect(await (await ada.send("/api/chat", { id: "c", messages: [message] })).text()).toContain(sentence);
  const completion = await ada.call("/v1/chat/completions", {
    model: "main",
    messages: [{ role: "user", content: "hi" }],
  });
  expect(completion.body.choices[0].message.content).toContain(sentence);
  expect((await ada.call("/v1/conversations/c")).body.messages[1].content).toContain(sentence);
});
