// Customers with tokens, their conversations, useChat and A2A. The server shares this process with its client.
import assert from "node:assert/strict";
import { SignJWT } from "jose";
import { serve } from "../../dist/server/index.js";
import { FACES } from "./faces.mjs";
import { fill, range, text } from "./inputs.mjs";
import { timed } from "./timing.mjs";

const SECRET = "a-secret-that-only-this-benchmark-has";
const NO_LIMIT = 1e9;
const CONFIG = {
  auth: {
    secret: SECRET,
    staff: { role: "staff" },
    limits: { requestsPerMinute: NO_LIMIT, runsPerMinute: NO_LIMIT, runsAtOnce: 100, daily: { tokens: NO_LIMIT } },
  },
  plugins: { model: () => ({ text: "Noted.", usage: { inputTokens: 9, outputTokens: 2 } }) },
  agents: { main: { model: "model" } },
};

function sign(sub) {
  return new SignJWT({ sub, role: sub }).setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(SECRET));
}

/** Measures `work` after `prepare`. Both get `send(user, path, body)`, which gives the reply's text. */
const served = (prepare, work, times) => (count, dir, store) =>
  FACES.library({ ...CONFIG, store }, dir, async (_, app) => {
    const server = await serve(app, { port: 0 });
    async function send(user, path, body, method = body ? "POST" : "GET") {
      const headers = { authorization: `Bearer ${await sign(user)}`, "content-type": "application/json" };
      const options = { method, headers: { ...headers, "a2a-version": "1.0" }, body: JSON.stringify(body) };
      const response = await fetch(server.url + path, options);
      const reply = await response.text();
      assert.ok(response.ok, reply);
      return reply;
    }
    try {
      await prepare(count, app, send);
      return await timed((n) => work(send, n, count), times);
    } finally {
      await server.close();
    }
  });

const a2a = async (send, method, params) =>
  JSON.parse(await send("ana", "/a2a/main", { jsonrpc: "2.0", id: 1, method, params })).result;
const sendMessage = (send, n, contextId) =>
  a2a(send, "SendMessage", {
    message: { messageId: `m${n}`, role: "ROLE_USER", contextId, parts: [{ text: `${n}` }] },
  });

const customers = (count, _, send) => fill(count, (n) => send(`u${n}`, "/v1/runs", { input: `${n}` }), 50);
const tasks = (count, _, send) => fill(count, (n) => sendMessage(send, n), 50);
const conversations = (count, app) => fill(count, (n) => app.run("Hello", { user: `u${n}`, conversation: "c" }));
async function turns(count, app) {
  for (const n of range(count)) await app.run(text(n, 20), { user: "ana", conversation: "c", runId: `r${n}` });
}

const ask = (user) => async (send, n) => assert.match(await send(user(n), "/v1/runs", { input: `${n}` }), /Noted/);
const listed = async (send, user, name) => JSON.parse(await send(user, `/v1/${name}`))[name].length;

async function read(send, _, count) {
  assert.equal(JSON.parse(await send("ana", "/v1/conversations/c")).messages.length, 2 * count);
}

async function chat(send, n) {
  const messages = [{ id: `m${n}`, role: "user", parts: [{ type: "text", text: `Once more ${n}` }] }];
  assert.match(await send("ana", "/api/chat", { id: "c", messages, trigger: "submit-message" }), /Noted/);
}

async function trace(send, n, count) {
  assert.match(await send("staff", `/v1/runs/r${count - 30 - n}/trace`), /"plugin":"model"/);
}

async function remove(send, n) {
  await send(`u${n}`, "/v1/conversations/c", undefined, "DELETE");
  assert.equal(await listed(send, `u${n}`, "conversations"), 0);
}

const SIZES = [1000, 10_000];
const TURNS = [200, 2000];
const row = (title, sizes, prepare, work, times = 10) => [title, "HTTP", sizes, served(prepare, work, times)];

export default [
  row(
    "a new customer's run, among customers",
    SIZES,
    customers,
    ask((n) => `new${n}`),
    50,
  ),
  row(
    "a customer's run, among their runs of the day",
    SIZES,
    tasks,
    ask(() => "ana"),
    50,
  ),
  row("a page of all conversations", SIZES, conversations, async (send) =>
    assert.equal(await listed(send, "staff", "conversations"), 50),
  ),
  row("a customer's own, among conversations", SIZES, conversations, async (send, n) =>
    assert.equal(await listed(send, `u${n}`, "conversations"), 1),
  ),
  row("deleting one, among conversations", SIZES, conversations, remove),
  row("reading a transcript, in turns", TURNS, turns, read, 3),
  row("one more turn of useChat, after turns", TURNS, turns, chat),
  row("the trace of a turn, after turns", TURNS, turns, trace),
  row("one more A2A message, after turns", TURNS, turns, async (send, n) =>
    assert.equal((await sendMessage(send, n, "c")).task.status.state, "TASK_STATE_COMPLETED"),
  ),
  row("a page of a customer's A2A tasks", SIZES, tasks, async (send) =>
    assert.equal((await a2a(send, "ListTasks", { pageSize: 20 })).tasks.length, 20),
  ),
];
