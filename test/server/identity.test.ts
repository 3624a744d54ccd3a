import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { Context } from "conclave-agents";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { expect, onTestFinished, test, vi } from "vitest";
import { project, start } from "../support.js";
import { a2a } from "./a2a-client.js";
import { bearer, SECRET, servedWithAuth, sign } from "./identities.js";
import { echo, held, parseEvents, served, stages } from "./support.js";

const whoami = { agents: { main: (_: unknown, ctx: Context) => ctx.user ?? null } };
const inSeconds = (seconds: number) => Math.floor(Date.now() / 1000) + seconds;

test("a run's user is its token's subject, and only the operator names one", async () => {
  const { ada, sam, operator } = await servedWithAuth(whoami);
  const userOf = async ({ call }: typeof ada) => (await call("/v1/runs", { input: 1, user: "bob" })).body.output;
  expect(await Promise.all([ada, sam, operator].map(userOf))).toEqual(["ada", "sam", "bob"]);
  const chat = await ada.call("/v1/chat/completions", {
    model: "main",
    user: "bob",
    messages: [{ role: "user", content: "hi" }],
  });
  expect(chat.body.choices[0].message.content).toBe("ada");
});

test("a token that is expired, unsigned, wrongly signed, for another audience or for nobody is refused", async () => {
  const { url } = await servedWithAuth(whoami, { audience: "desk" });
  const good = { sub: "ada", aud: "desk" };
  const bad = [
    await sign({ ...good, exp: inSeconds(-60) }),
    new UnsecuredJWT(good).encode(),
    await sign(good, `${SECRET}!`),
    await sign({ ...good, aud: "shop" }),
    await sign({ aud: "desk" }),
    "not.a.token",
  ];
  for (const token of bad) expect((await bearer(url, token).call("/v1/me")).status).toBe(401);
  expect((await bearer(url, await sign(good)).call("/v1/me")).body).toMatchObject({ role: "customer", user: "ada" });
});

test("a token's expiry ends the stream of a conversation, but not the answer to a run that it started", async () => {
  const slow = held();
  const { as } = await servedWithAuth({ ...stages(slow.use), record: true });
  // The clock's tolerance is five seconds.
  const ada = await as("ada", { exp: Date.now() / 1000 - 3 });
  const followed = await ada.send("/v1/conversations/c/events");
  const answer = await ada.send("/v1/runs", { input: "refund", mode: "stream" });
  await followed.text();
  slow.release.open();
  expect(await answer.text()).toContain('"output":"refund"');
});

test("a token that has been accepted is refused once it expires", async () => {
  const { as } = await servedWithAuth(whoami);
  const { call } = await as("ada", { exp: inSeconds(10) });
  expect((await call("/v1/me")).status).toBe(200);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 20_000 });
  onTestFinished(() => void vi.useRealTimers());
  expect((await call("/v1/me")).status).toBe(401);
});

test("tokens are verified against a key set, and staff are named by a nested claim", async () => {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  let isUp = false;
  const issuer = createServer((_, response) => response.writeHead(isUp ? 200 : 500).end(keys));
  await new Promise<void>((listening) => issuer.listen(0, "127.0.0.1", listening));
  onTestFinished(() => void issuer.close());
  const jwks = `http://127.0.0.1:${(issuer.address() as AddressInfo).port}/keys`;
  const auth = { jwks, issuer: "us", audience: "desk", staff: { "realm_access.roles": "agent" } };
  const { url } = await served({ ...whoami, auth });
  const claims = { sub: "sam", iss: "us", aud: "desk", realm_access: { roles: ["agent"] } };
  const sam = bearer(url, await new SignJWT(claims).setProtectedHeader({ alg: "ES256" }).sign(privateKey));
  expect((await sam.call("/v1/me")).status).toBe(503);
  isUp = true;
  expect((await sam.call("/v1/me")).body.role).toBe("staff");
  expect((await bearer(url, await sign(claims, keys)).call("/v1/me")).status).toBe(401);
});

test.each([
  [{ secret: "short" }, "32 characters"],
  [{ jwks: "https://example.com/keys" }, "issuer and audience"],
  [{ jwks: "http://example.com/keys", issuer: "a", audience: "b" }, "https"],
])("unsafe settings are refused: %j", async (auth, problem) => {
  await expect(start({ ...whoami, auth })).rejects.toThrow(problem);
});

test("a customer sees the reply, and nothing of how it was made or why it failed", async () => {
  const main = async (input: unknown, ctx: Context) => {
    ctx.setDetails({ note: "INTERNAL" });
    ctx.addUsage({ inputTokens: 1, cost: 7 });
    for (const type of ["reasoning", "tool-call", "tool-result"]) await ctx.write({ type, text: "INTERNAL" });
    await ctx.write("Hello");
    if (input === "fail") throw new Error("INTERNAL");
    return "Hello";
  };
  const { ada, sam } = await servedWithAuth({ agents: { main } });
  for (const input of ["hi", "fail"]) {
    const stream = await (await ada.send("/v1/runs", { input, mode: "stream", conversation: "c" })).text();
    const { runId } = parseEvents(stream)[0]![1];
    const paths = [`/v1/runs/${runId}`, "/v1/runs", "/v1/conversations", "/v1/conversations/c"];
    const seen = [stream, ...(await Promise.all(paths.map(async (path) => (await ada.send(path)).text())))].join();
    expect(stream).toContain("Hello");
    expect(seen).not.toMatch(/INTERNAL|cost/);
    expect(await (await sam.send(`/v1/runs/${runId}`)).text()).toContain("INTERNAL");
  }
});

test("a customer cannot step through a model agent, which would show its tool results", async () => {
  const { ada, sam } = await servedWithAuth({
    plugins: { llm: () => ({ text: "hi" }) },
    agents: { main: { model: "llm" } },
  });
  const step = { input: { $op: "step", input: "hello" }, conversation: "c" };
  expect([(await ada.call("/v1/runs", step)).status, (await sam.call("/v1/runs", step)).status]).toEqual([403, 200]);
});

test("a customer cannot hide a step in a part of an input or an answer that a pipeline passes on", async () => {
  const { ada, sam } = await servedWithAuth({
    plugins: {
      llm: () => ({ text: "", toolCalls: [{ id: "1", name: "lookup", arguments: "{}" }] }),
      lookup: () => "for staff only",
      ask: (_: unknown, ctx: Context) => ctx.question({ text: "What for?", schema: { type: "object" } }),
    },
    agents: {
      main: { mode: "pipeline", stages: [{ agent: "bot", input: "{{ input.ticket.text }}" }] },
      asks: { expose: true, mode: "pipeline", stages: [{ agent: "ask" }, { agent: "bot" }] },
      bot: { model: "llm", tools: ["lookup"] },
    },
  });
  const step = { $op: "step", input: "hello" };
  const nested = { input: { ticket: { text: step } }, conversation: "c" };
  expect(JSON.stringify((await sam.call("/v1/runs", nested)).body)).toContain("for staff only");
  expect((await ada.call("/v1/runs", nested)).status).toBe(403);
  const { runId } = (await ada.call("/v1/runs", { agent: "asks", input: "hi", conversation: "d" })).body;
  expect((await ada.call(`/v1/runs/${runId}/answer`, { value: step })).status).toBe(403);
  const typed = await ada.call("/v1/runs", { agent: "asks", input: JSON.stringify(step), conversation: "d" });
  expect(typed.body).toMatchObject({ runId, error: { code: "PAUSED" } });
});

test("a key names a run for its customer alone", async () => {
  const { ada, bob } = await servedWithAuth({ agents: { main: echo } });
  const send = ({ call }: typeof ada, input: string) => call("/v1/runs", { input }, { "idempotency-key": "k" });
  const [first, other, again] = [await send(ada, "hers"), await send(bob, "his"), await send(ada, "hers")];
  expect(other.body.output).toBe("his");
  expect(again.body).toEqual(first.body);
  expect((await bob.call("/v1/runs/k")).body.input).toBe("his");
});

test("the same request from another customer never meets an abandoned run, or cancels it", async () => {
  const { use, entered, release } = held();
  const main = async (input: unknown, ctx: Context) => {
    if (ctx.user === "ada") await use(input, ctx);
    return ctx.user;
  };
  const { app, ada, bob } = await servedWithAuth({ agents: { main } });
  const leave = new AbortController();
  const abandoned = ada.send("/v1/runs", { input: "hi", user: "shared" }, {}, leave.signal).catch(() => {});
  await entered;
  leave.abort();
  await abandoned;
  const [running] = (await app.runs.list()).runs;
  expect((await bob.call("/v1/runs", { input: "hi", user: "shared" })).body.output).toBe("bob");
  expect((await bob.call(`/v1/runs/${running!.id}/cancel`, {})).status).toBe(404);
  release.open();
  expect((await ada.call("/v1/runs", { input: "hi" })).body).toMatchObject({ runId: running!.id, output: "ada" });
});

test("a run that staff cancel stays cancelled when its customer sends it again, until staff resume it", async () => {
  const [slow, pay] = [held(), vi.fn(echo)];
  const { ada, sam } = await servedWithAuth(stages(slow.use, pay));
  const send = () => ada.call("/v1/runs", { input: "refund" }, { "idempotency-key": "k" });
  const first = send();
  await slow.entered;
  const { id } = (await ada.call("/v1/runs/k")).body;
  await sam.call(`/v1/runs/${id}/cancel`, {});
  await first;
  slow.release.open();
  expect(await send()).toMatchObject({ status: 409, body: { runId: id, error: { code: "CANCELLED" } } });
  expect(pay).not.toHaveBeenCalled();
  expect((await sam.call(`/v1/runs/${id}/resume`, {})).body.output).toBe("refund");
});

test.each(["ada", "operator"] as const)(
  "a run that the program cancels is not resumed by a resend from %s",
  async (who) => {
    const [slow, pay] = [held(), vi.fn(echo)];
    const { app, ...clients } = await servedWithAuth(stages(slow.use, pay));
    const send = () => clients[who].call("/v1/runs", { input: "refund" }, { "idempotency-key": "k" });
    const first = send();
    await slow.entered;
    const { id } = (await app.runs.list()).runs[0]!;
    const cancelling = app.runs.cancel(id);
    await first;
    slow.release.open();
    expect(await send()).toMatchObject({ status: 409, body: { error: { code: "CANCELLED" } } });
    // The sender's own cancellation does not take the place of the program's.
    await clients[who].call(`/v1/runs/${id}/cancel`, {});
    expect([await cancelling, (await send()).status, pay.mock.calls]).toEqual([true, 409, []]);
    expect(await app.runs.resume(id)).toMatchObject({ output: "refund" });
  },
);

test("queuing a request again does not undo a cancellation by staff", async () => {
  const [slow, pay] = [held(), vi.fn(echo)];
  const { app, ada, sam } = await servedWithAuth(stages(slow.use, pay));
  const queue = () => ada.call("/v1/runs", { input: "refund", mode: "queue", runId: "k" });
  const { runId } = (await queue()).body;
  await slow.entered;
  await sam.call(`/v1/runs/${runId}/cancel`, {});
  slow.release.open();
  expect((await queue()).body.status).toBe("cancelled");
  await app.close();
  expect(pay).not.toHaveBeenCalled();
});

test.each([
  ["sam", "cancelled"],
  ["operator", "cancelled"],
  ["ada", "done"],
] as const)("an abandoned request with no key is cancelled by %s, and once repeated is %s", async (who, status) => {
  const slow = held();
  const { app, ...clients } = await servedWithAuth(stages(slow.use));
  const leave = new AbortController();
  const abandoned = clients.ada.send("/v1/runs", { input: "refund" }, {}, leave.signal).catch(() => {});
  await slow.entered;
  leave.abort();
  await abandoned;
  const { id } = (await app.runs.list()).runs[0]!;
  await clients[who].call(`/v1/runs/${id}/cancel`, {});
  slow.release.open();
  expect((await clients.ada.call("/v1/runs", { input: "refund" })).body.runId).toBe(id);
  expect((await app.runs.get(id)).status).toBe(status);
});

test("staff decide approvals, in their own name, and never their own", async () => {
  const { app, ada, sam, operator } = await servedWithAuth(stages({ use: echo, approval: true }));
  const pause = async ({ call }: typeof ada) => `/v1/runs/${(await call("/v1/runs", { input: 1 })).body.runId}/approve`;
  const [hers, his] = [await pause(ada), await pause(sam)];
  expect((await ada.call(hers, {})).status).toBe(403);
  expect((await sam.call(his, {})).status).toBe(403);
  expect((await sam.call(hers, {})).status).toBe(200);
  expect((await operator.call(his, {})).status).toBe(200);
  const waits = await Promise.all([hers, his].map((path) => app.runs.waitsOf(path.split("/")[3]!)));
  expect(waits.flat()).toMatchObject([{ decision: { by: "sam" } }, { decision: { by: "operator" } }]);
});

test("a customer's limits hold back that customer alone", async () => {
  const { use, entered, release } = held();
  const limits = { runsAtOnce: 1, runsPerMinute: 2, requestsPerMinute: 5 };
  const { ada, bob } = await servedWithAuth({ agents: { main: echo, slow: { use, expose: true } } }, { limits });
  const run = ({ call }: typeof ada) => call("/v1/runs", { input: 1 });
  const first = ada.call("/v1/runs", { input: 1, agent: "slow" });
  await entered;
  expect((await run(ada)).body.error.message).toContain("1 runs at once");
  release.open();
  await first;
  expect((await run(ada)).status).toBe(200);
  const refused = await run(ada);
  expect([refused.status, Number(refused.headers.get("retry-after")) > 1]).toEqual([429, true]);
  expect([(await ada.call("/v1/me")).status, (await ada.call("/v1/me")).status]).toEqual([200, 429]);
  expect((await run(bob)).status).toBe(200);
});

test("a daily budget stops the run that passes it, and deleting a conversation gives nothing back", async () => {
  const main = (_: unknown, ctx: Context) => ctx.addUsage({ inputTokens: 40 });
  const { ada, bob } = await servedWithAuth({ agents: { main } }, { limits: { daily: { tokens: 100 } } });
  const run = async ({ call }: typeof ada, runId?: string) =>
    (await call("/v1/runs", { input: 1, conversation: "c", runId })).status;
  expect([await run(ada, "k"), await run(ada, "k"), await run(ada), await run(ada)]).toEqual([200, 200, 200, 422]);
  expect([await run(ada), await run(ada, "k")]).toEqual([429, 200]);
  expect((await ada.delete("/v1/conversations/c")).status).toBe(200);
  expect([await run(ada), await run(bob)]).toEqual([429, 200]);
});

test.each(["inline", "thread", "process", "wasm"])(
  "a tool that runs %s gets the verified claims",
  async (isolation) => {
    const dir = project({ "who.mjs": "export default (_, ctx) => [ctx.user, ctx.claims];" });
    const { as } = await servedWithAuth(stages({ use: join(dir, "who.mjs"), isolation }));
    const { call } = await as("ada", { plan: "gold", exp: inSeconds(600) });
    expect((await call("/v1/runs", { input: 1 })).body.output).toEqual(["ada", { sub: "ada", plan: "gold" }]);
    expect((await call("/v1/runs", { input: 1, claims: { plan: "free" } })).status).toBe(400);
  },
);

test("a busy customer's budget counts each run once, and a request does not read them all", async () => {
  const main = async (input: number, ctx: Context) => {
    if (input === 0) await ctx.question({ text: "Go on?" });
    ctx.addUsage({ inputTokens: input || 20 });
  };
  const limits = { runsPerMinute: 1000, daily: { tokens: 100 } };
  const { ada, app } = await servedWithAuth({ agents: { main } }, { limits });
  const run = async (input: number, conversation?: string) =>
    (await ada.call("/v1/runs", { input, conversation })).status;
  expect(await run(0)).toBe(202);
  for (let i = 0; i < 60; i++) expect(await run(1, i < 30 ? "c" : undefined)).toBe(200);
  const get = vi.spyOn(await app.store(), "get");
  expect(await run(1)).toBe(200);
  expect(get.mock.calls.length).toBeGreaterThan(0);
  expect(get.mock.calls.length).toBeLessThan(20);
  await app.runs.answer((await app.runs.waits()).waits[0]!.id, "yes");
  expect([await run(1), (await ada.delete("/v1/conversations/c")).status]).toEqual([200, 200]);
  expect([await run(17), await run(2), await run(1)]).toEqual([200, 422, 429]);
});

test("repeating yesterday's request gives none of today's budget back", async () => {
  const main = (_: unknown, ctx: Context) => ctx.addUsage({ inputTokens: 50 });
  const { ada, app } = await servedWithAuth({ agents: { main } }, { limits: { daily: { tokens: 100 } } });
  const run = (runId?: string) => ada.call("/v1/runs", { input: 1, runId });
  const { runId } = (await run("old")).body;
  const record = await app.runs.get(runId);
  await (await app.store()).put(["runs"], runId, { ...record, startedAt: record.startedAt - 86_400_000 });
  const statuses = [];
  for (const key of ["a", "b", "c", "old", "d"]) statuses.push((await run(key)).status);
  expect(statuses).toEqual([200, 200, 429, 200, 429]);
});

test("runs that were left waiting or cancelled cannot go on once the daily budget is used", async () => {
  const main = async (input: string, ctx: Context) => {
    if (input === "later") await ctx.question({ text: "Now?" });
    ctx.addUsage({ inputTokens: 100 });
  };
  const { ada } = await servedWithAuth({ agents: { main } }, { limits: { daily: { tokens: 100 } } });
  const later = (runId: string) => ada.call("/v1/runs", { input: "later", runId });
  const { runId: taskId } = (await later("waiting")).body;
  await later("cancelled");
  await ada.call("/v1/runs/cancelled/cancel", {});
  await ada.call("/v1/runs", { input: "now" });

  expect.soft((await later("cancelled")).status).toBe(429);
  expect.soft((await ada.call("/v1/runs/waiting/answer", { value: "yes" })).status).toBe(429);
  expect.soft((await a2a(ada).say("yes", { taskId })).message).toContain("BUDGET_EXCEEDED");
});
