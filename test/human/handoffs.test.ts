import { expect, test } from "vitest";
import { say, startProvider, toolCalls } from "../models/server.js";
import { servedWithAuth } from "../server/identities.js";
import { cli, project, start } from "../support.js";

const ada = { conversation: "c", user: "ada" };
const PASSED_ON = "Your message has been passed on.";

function desk(bot: unknown = (text: string) => `bot: ${text}`) {
  const angry = (_: unknown, ctx: any) => ctx.setDetails({ handoff: { to: "human", note: "Wants 900 back" } });
  const routes = { human: { match: "person" }, angry: { match: "outrage" }, bot: { match: "order" } };
  const agents = { main: { mode: "router", routes, fallback: "bot" }, human: { use: "human" }, angry, bot };
  return { store: "memory", agents };
}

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

test("with no conversation, nobody is promised a reply", async () => {
  const app = await start(desk());
  expect(await app.run("hello", { agent: "human" })).toMatchObject({ error: { code: "INVALID_INPUT" } });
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

test("a desk that is the fallback is told what failed", async () => {
  const { agents } = desk(() => Promise.reject(new Error("the database is down")));
  const app = await start({ agents: { ...agents, main: { ...agents.main, fallback: "human" } } });
  await app.run("my order", ada);
  expect(await app.handoffs.get(ada)).toMatchObject({ from: "bot", reason: '"bot" failed: the database is down' });
});
