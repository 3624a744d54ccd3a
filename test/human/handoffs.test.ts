import OpenAI from "openai";
import { expect, test } from "vitest";
import { say, startProvider, toolCalls } from "../models/server.js";
import { servedWithAuth } from "../server/identities.js";
import { served } from "../server/support.js";
import { cli, project, start } from "../support.js";
import { ada, desk, HANDED, PASSED_ON } from "./desk.js";

test("a conversation stays with people until they release it", async () => {
  const app = await start(desk());
  await app.run("an outrage", ada);
  expect(await app.run("my order", ada)).toMatchObject({ output: PASSED_ON, details: { human: true } });
  expect(await app.run("my order", { ...ada, user: "bob" })).toMatchObject({ output: "bot: my order" });
  expect(await app.handoffs.list()).toMatchObject({
    total: 1,
    handoffs: [{ ...ada, from: "angry", reason: "Wants 900 back", last: { role: "user", content: "my order" } }],
  });

  for (const _ of [1, 2]) await app.handoffs.reply(ada, "Refunded.", { by: "sam", key: "k" });
  expect(await app.handoffs.get(ada)).not.toHaveProperty("waitingSince", expect.any(Number));
  const staff = (await app.conversations.read(ada)).filter(({ role }) => role === "staff");
  expect(staff).toMatchObject([{ content: "Refunded.", author: "sam" }]);

  await app.handoffs.release(ada);
  expect(await app.run("thanks", ada)).toMatchObject({ output: "bot: thanks" });
  expect(await app.handoffs.list()).toMatchObject({ total: 0 });
  await expect(app.handoffs.reply(ada, "late")).rejects.toMatchObject({ code: "NOT_FOUND" });
  await app.run("a person again", ada);
  expect(await app.handoffs.list()).toMatchObject({ total: 1, handoffs: [{ reason: 'routed as "human" (rule)' }] });
});

test("a resumed run that finds the conversation with people does not lead there again after the release", async () => {
  const bot = async (text: string, ctx: any) => {
    if (text !== "refund my order") return `bot: ${text}`;
    await ctx.request("pay", text);
    ctx.setDetails({ handoff: "human" });
  };
  const app = await start({ ...desk(bot), plugins: { pay: { use: () => "paid", approval: true } } });
  const { runId } = await app.run("refund my order", ada);
  await app.run("a person please", ada);
  expect(await app.runs.approve(runId)).toMatchObject({ output: PASSED_ON });
  await app.handoffs.release(ada);
  expect(await app.run("thanks", ada)).toMatchObject({ output: "bot: thanks" });
});

test("after the release, a model knows what was said, and other users' models do not", async () => {
  const { baseUrl, requests } = await startProvider(say("ok"));
  const llm = { use: "openai-compatible", config: { baseUrl, model: "any" } };
  const app = await start({ ...desk({ model: "llm" }), plugins: { llm } });
  await app.run("a person please", ada);
  await app.run("it is order 77", ada);
  await app.handoffs.reply(ada, "A new kettle ships on Friday.");
  await app.handoffs.release(ada);
  for (const user of ["ada", "ada", "bob"]) await app.run("when does my order ship?", { ...ada, user });
  const knows = requests.map(({ body }) => /order 77.*ships on Friday/.test(JSON.stringify(body)));
  expect(knows).toEqual([true, true, false]);
});

test("a model's turn still replays after people have had the conversation", async () => {
  const { baseUrl } = await startProvider(say("ok"));
  const llm = { use: "openai-compatible", config: { baseUrl, model: "any" } };
  const app = await start({ ...desk({ model: "llm" }), plugins: { llm } });
  const { runId, output } = await app.run("where is my order?", ada);
  await app.run("a person please", ada);
  await app.handoffs.reply(ada, "It ships on Friday.");
  expect(await app.runs.replay(runId)).toMatchObject({ ok: true, output });
});

test("a queued message, and one that would answer an agent's question, go to the people too", async () => {
  const app = await start(desk((_: unknown, ctx: any) => ctx.question({ text: "Which order?" })));
  await app.run("my order", ada);
  await app.run("taking over", { ...ada, agent: "human" });
  expect(await app.run("77", ada)).toMatchObject({ output: PASSED_ON });
  const { result } = await app.runs.submit("order 78", { ...ada, runId: "queued" });
  expect(await result).toMatchObject({ output: PASSED_ON });
  expect((await app.runs.waits()).total).toBe(1);
});

test("the queue comes in pages, and a forgotten user leaves it", async () => {
  const app = await start(desk());
  for (const user of ["ada", "bob", "cy"]) await app.run("a person", { ...ada, user });
  const { next } = await app.handoffs.list({ limit: 2 });
  expect(await app.handoffs.list({ after: next })).toMatchObject({ total: 3, handoffs: [{ user: "cy" }] });
  await app.forget({ user: "ada" });
  expect(JSON.stringify(await (await app.store()).list(["handoffs"]))).not.toContain('"ada"');
  expect(await app.run("my order", ada)).toMatchObject({ output: "bot: my order" });
});

test("each message with no conversation is queued as one of its own", async () => {
  const app = await start(desk());
  const handed = (runId: string) => `${HANDED} Your reference is run-${runId}.`;
  for (const runId of ["a", "b", "a"]) expect((await app.run("a person", { runId })).output).toBe(handed(runId));
  const { handoffs } = await app.handoffs.list();
  expect(handoffs.map(({ conversation }) => conversation)).toEqual(["run-a", "run-b"]);
  await app.handoffs.reply({ conversation: "run-a" }, "Hello.");
  const transcript = await app.conversations.read({ conversation: "run-a" });
  expect(transcript.map(({ content }) => content)).toEqual(["a person", handed("a"), "Hello."]);
  expect(await app.conversations.read({ conversation: "run-a", user: "bob" })).toEqual([]);
});

test("a route that has the desk inside it does not keep the conversation after the release", async () => {
  const { agents, ...rest } = desk();
  const main = { ...agents.main, routes: { escalate: { match: "person" }, bot: { match: "order" } } };
  const escalate = { mode: "pipeline", stages: [{ agent: "human" }] };
  const app = await start({ ...rest, agents: { ...agents, main, escalate } });
  expect(await app.run("a person", ada)).toMatchObject({ output: HANDED });
  await app.handoffs.release(ada);
  expect(await app.run("thanks", ada)).toMatchObject({ output: "bot: thanks" });
  await app.run("my order", ada);
  expect(await app.run("77", ada)).toMatchObject({ details: { agent: "bot", by: "conversation" } });
});

test("staff reply and release over HTTP, and the customer reads the reply", async () => {
  const { ada, sam } = await servedWithAuth(desk());
  const send = async (input: string) => (await ada.call("/v1/runs", { input, conversation: "c" })).body.output;
  await send("an outrage");
  expect((await sam.call("/v1/handoffs")).body).toMatchObject({ total: 1, handoffs: [{ user: "ada" }] });
  expect((await sam.call("/v1/handoffs/c?user=ada")).body).toMatchObject({
    reason: "Wants 900 back",
    messages: [{ content: "an outrage" }, { role: "assistant" }],
  });
  expect((await sam.call("/v1/handoffs/c/reply?user=ada", { text: "Sorry!", by: "boss" })).body.author).toBe("sam");
  expect((await ada.call("/v1/conversations/c")).body.messages.at(-1)).toMatchObject({ content: "Sorry!" });
  expect((await ada.call("/v1/handoffs/c/release?user=ada", {})).status).toBe(403);
  expect(await send("my order")).toBe(PASSED_ON);
  expect((await sam.call("/v1/handoffs/c/release?user=ada", {})).status).toBe(200);
  expect((await sam.call("/v1/handoffs/c/release?user=ada", {})).status).toBe(404);
  expect(await send("my order")).toBe("bot: my order");
});

test("a second reply with the key of another is refused, and not reported as sent", async () => {
  const app = await start(desk());
  await app.run("a person", ada);
  const first = await app.handoffs.reply(ada, "One moment.", { by: "sam", key: "1" });
  expect(await app.handoffs.reply(ada, "One moment.", { by: "sam", key: "1" })).toEqual(first);
  await expect(app.handoffs.reply(ada, "Refunded.", { key: "1" })).rejects.toMatchObject({ code: "CONFLICT" });
});

test("staff list, read, reply and release by command, each in a process of its own", async () => {
  const cwd = project({ "conclave.yaml": "agents: { main: { use: human } }" });
  const conclave = async (...args: string[]) => (await cli([...args, "--user", "ada"], { cwd })).stdout;
  await conclave("run", "help\nstaff (sam): refund approved", "--conversation", "c");
  expect(await conclave("handoffs")).toMatch(/c +ada +main +\d+s/);
  await conclave("reply", "c", "Hello", "--by", "sam");
  expect((await conclave("handoffs", "c")).match(/^staff.*/gm)).toEqual(["staff (sam): Hello"]);
  expect(await conclave("release", "c")).toBe("Released.\n");
}, 120_000);

test("a model that calls the desk as a tool gives the reason, and a held message replays", async () => {
  const call = { tool_calls: toolCalls(["human", { input: "Over my limit" }]) };
  const { baseUrl } = await startProvider(say(call, "tool_calls"), say("A person will reply."));
  const llm = { use: "openai-compatible", config: { baseUrl, model: "any" } };
  const agents = { main: { model: "llm", tools: ["human"] }, human: { use: "human" } };
  const app = await start({ plugins: { llm }, agents });
  await app.run("refund 900", ada);
  expect(await app.handoffs.get(ada)).toMatchObject({ reason: "Over my limit", last: { content: "refund 900" } });
  const { runId } = await app.run("hello?", ada);
  expect(await app.runs.replay(runId)).toMatchObject({ output: PASSED_ON });
});

test.each([
  ["calls the desk", false, { main: { model: "llm", tools: ["human"] } }],
  ["calls the desk, in a stream", true, { main: { model: "llm", tools: ["human"] } }],
  [
    "calls one that does",
    false,
    { main: { model: "llm", tools: ["inner"] }, inner: { model: "llm", tools: ["human"] } },
  ],
  ["is the next stage", true, { main: { mode: "pipeline", stages: ["human", "polish"] }, polish: { model: "llm" } }],
])("two customers who begin alike both reach the staff through a model that %s", async (_, stream, agents) => {
  const { baseUrl } = await startProvider((response, request) => {
    const { tools, messages } = request.body;
    const call = tools && messages.at(-1).role === "user" && toolCalls([tools[0].function.name, { input: "Help" }]);
    return (call ? say({ tool_calls: call }, "tool_calls") : say("A colleague will reply."))(response, request);
  });
  const llm = { use: "openai-compatible", config: { baseUrl, model: "any" } };
  const { app, url } = await served({ plugins: { llm }, agents: { ...agents, human: { use: "human" } } });
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat;
  const send = async (messages: OpenAI.ChatCompletionMessageParam[], content: string) => {
    messages.push({ role: "user", content });
    const body = { model: "main", messages };
    const { choices } = await (stream ? completions.stream(body).finalChatCompletion() : completions.create(body));
    messages.push({ role: "assistant", content: choices[0]?.message.content });
    return choices[0]?.message.content;
  };
  const histories: OpenAI.ChatCompletionMessageParam[][] = [[], []];
  const firsts = [];
  for (const history of histories) firsts.push(await send(history, "a person"));
  for (const [n, history] of histories.entries()) await send(history, `order ${n}`);
  const { handoffs } = await app.handoffs.list();
  expect(handoffs.map(({ last }) => last?.content)).toEqual(["order 0", "order 1"]);
  expect(firsts).toEqual(handoffs.map(({ conversation }) => `A colleague will reply. (${conversation})`));
  expect(await app.runs.replay(handoffs[0]!.conversation.slice("run-".length))).toMatchObject({ output: firsts[0] });
});

test.each([
  ["has kept it", "human", "Quote run-7.", "Quote run-7."],
  ["has not reached a desk", "builds", "It passed.", "It passed."],
])("no reference is added to the answer of a model that %s", async (_, tool, said, output) => {
  const { baseUrl } = await startProvider(
    say({ tool_calls: toolCalls([tool, { input: "x" }]) }, "tool_calls"),
    say(said),
  );
  const plugins = {
    llm: { use: "openai-compatible", config: { baseUrl, model: "any" } },
    builds: () => "run-7 passed",
  };
  const app = await start({ plugins, agents: { main: { model: "llm", tools: [tool] }, human: { use: "human" } } });
  expect(await app.run("help", { runId: "7" })).toMatchObject({ output });
});

test("a desk that is the fallback is told what failed", async () => {
  const { agents } = desk(() => Promise.reject(new Error("the database is down")));
  const app = await start({ agents: { ...agents, main: { ...agents.main, fallback: "human" } } });
  await app.run("my order", ada);
  expect(await app.handoffs.get(ada)).toMatchObject({ from: "bot", reason: '"bot" failed: the database is down' });
});

test.each([{ user: "ada" }, {}])("forgetting a conversation that a desk made deletes its first run: %j", async (by) => {
  const app = await start(desk());
  await app.run("a person", { user: "ada", runId: "a", history: [{ role: "user", content: "my card is 4111" }] });
  await app.forget({ conversation: "run-a", user: "bob" });
  expect((await app.runs.list()).runs).toHaveLength(1);
  await app.forget({ conversation: "run-a", ...by });
  expect((await app.runs.list()).runs).toEqual([]);
  expect(await (await app.store()).list(["users", "ada", "run-a"])).toEqual([]);
});

test("deleting a conversation that a desk made gives none of the daily budget back", async () => {
  const { agents } = desk();
  const angry = (text: string, ctx: any) => ctx.addUsage({ inputTokens: 100 }) ?? agents.angry(text, ctx);
  const { ada } = await servedWithAuth({ agents: { ...agents, angry } }, { limits: { daily: { tokens: 100 } } });
  const { runId } = (await ada.call("/v1/runs", { input: "an outrage" })).body;
  expect((await ada.delete(`/v1/conversations/run-${runId}`)).status).toBe(200);
  expect((await ada.call(`/v1/runs/${runId}`)).status).toBe(404);
  expect((await ada.call("/v1/runs", { input: "my order" })).status).toBe(429);
});

test("deleting a run takes its message from the handoff, which stays open", async () => {
  const app = await start(desk());
  await app.run("a person", ada);
  await app.run("my card is 4111", { ...ada, runId: "card" });
  await app.runs.delete("card");
  expect((await app.handoffs.get(ada)).last.content).toBe("a person");
});
