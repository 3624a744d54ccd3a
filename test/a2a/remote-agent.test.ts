import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { Context } from "conclave-agents";
import { expect, onTestFinished, test, vi } from "vitest";
import { OPERATOR_TOKEN, servedWithAuth } from "../server/identities.js";
import { echo, held, served, stages } from "../server/support.js";
import { start } from "../support.js";

const only = (use: unknown) => ({ agents: { main: { use } } });
const partner = (url: string, config = {}, entry = {}) => ({ use: "a2a", config: { url, ...config }, ...entry });
const calling = (...args: Parameters<typeof partner>) => start({ drain: 50, agents: { main: partner(...args) } });

/** An agent with no streaming, which treats every message as new. `reply` gives the result of each method. */
async function plainAgent(reply: (method: string, params: any) => object, endpoint?: string) {
  const methods: string[] = [];
  const server = createServer(async (request, response) => {
    const supportedInterfaces = [{ url: endpoint ?? url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }];
    if (request.method === "GET") return response.end(JSON.stringify({ name: "plain", supportedInterfaces }));
    const { id, method, params } = JSON.parse(await text(request));
    methods.push(method);
    return response.end(JSON.stringify({ jsonrpc: "2.0", id, result: reply(method, params) }));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  const url: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, methods };
}

const task = (state: string, text = "") => ({
  ...{ id: "t", contextId: "c" },
  status: { state: `TASK_STATE_${state}`, message: { messageId: "m", role: "ROLE_AGENT", parts: [{ text }] } },
});

test("as a route it streams, with one remote context for each user's conversation", async () => {
  const { url } = await served(
    only(async (_: unknown, ctx: Context) => {
      await ctx.write("in ");
      return `in ${ctx.conversation}`;
    }),
  );
  const app = await start({
    agents: { main: { mode: "router", routes: { partner: { match: ["."] } } }, partner: partner(url) },
  });
  const pieces: unknown[] = [];
  const first = await app.run("hi", {
    user: "ada",
    conversation: "c",
    onChunk: ({ text }) => void (text && pieces.push(text)),
  });
  const { output } = first as { output: string };
  expect(pieces).toEqual(["in ", output.slice(3)]);
  expect(await app.run("more", { user: "ada", conversation: "c" })).toMatchObject({ output });
  expect(await app.run("hi", { user: "bob", conversation: "c" })).toMatchObject({
    output: expect.not.stringContaining(output),
  });
});

test("as a stage it passes data, and sends its headers", async () => {
  const { url } = await servedWithAuth(only(({ n }: { n: number }) => ({ n: n + 1 })));
  const remote = partner(`${url}/a2a/main`, { headers: { Authorization: `Bearer ${OPERATOR_TOKEN}` } });
  expect(await (await start(stages(remote, remote))).run({ n: 1 })).toMatchObject({ output: { n: 3 } });
  expect(await (await calling(url)).run("hi")).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
});

test("as a debate member it has a vote", async () => {
  const { url } = await served(only(() => "42"));
  const members = { a: partner(url), b: partner(url), c: { use: () => "7" } };
  const app = await start({ agents: { main: { mode: "debate", members: ["c", "a", "b"] }, ...members } });
  expect(await app.run("what?", { conversation: "c" })).toMatchObject({ output: "42" });
});

test("input-required becomes a question, and no resume sends a message twice", async () => {
  const heard: unknown[] = [];
  const { url } = await plainAgent((_, { message }) => {
    heard.push([message.parts[0].text, message.taskId]);
    return { task: heard.length < 3 ? task("INPUT_REQUIRED", "And?") : task("COMPLETED", "booked") };
  });
  const app = await calling(url);
  const { runId, details } = await app.run("a table");
  expect(details.questions).toMatchObject([{ text: "And?" }]);
  await app.runs.resume(runId);
  await app.runs.answer(runId, "four");
  expect(await app.runs.answer(runId, "Ada")).toMatchObject({ output: "booked" });
  expect(heard).toEqual([
    ["a table", undefined],
    ["four", "t"],
    ["Ada", "t"],
  ]);
});

test("under redact, the remote agent gets its task's ids back whole, though they look like a card number", async () => {
  const id = "task-4111111111111111";
  const heard: unknown[] = [];
  const { url } = await plainAgent((_, { message }) => {
    heard.push([message.taskId, message.contextId]);
    return { task: { ...task(heard.length < 2 ? "INPUT_REQUIRED" : "COMPLETED", "And?"), id, contextId: id } };
  });
  const app = await start({ middleware: ["hide"], plugins: { hide: "redact" }, agents: { main: partner(url) } });
  await app.runs.answer((await app.run("a table")).runId, "four");
  expect(heard[1]).toEqual([id, id]);
});

test("a remote approval asks the user nothing, and the run goes on once it is given", async () => {
  const remote = await served(stages({ use: echo, approval: true }));
  const app = await calling(remote.url);
  const { runId, details } = await app.run("refund");
  expect([details.questions ?? [], details.timers]).toMatchObject([[], [{ kind: "timer" }]]);
  await remote.app.runs.approve((await remote.app.runs.waits()).waits[0]!.id);
  app.runs.startWaking();
  await vi.waitFor(async () => expect((await app.runs.get(runId)).result).toMatchObject({ output: "refund" }), 20_000);
});

test("cancelling the run cancels the remote task", async () => {
  const { use, stopped } = held();
  const app = await calling((await served(only(use))).url);
  const stop = new AbortController();
  await app.run("go", { signal: stop.signal, onChunk: ({ text }) => void (text && stop.abort()) });
  expect(await stopped).toBe("CANCELLED");
});

test("after a timeout, a resume goes on with the same task", async () => {
  let state = "WORKING";
  const { url, methods } = await plainAgent((method) =>
    method === "GetTask" ? task(state, "late") : { task: task(state) },
  );
  const app = await calling(url, {}, { timeout: 2500 });
  const result = await app.run("go");
  expect(result).toMatchObject({ error: { code: "TIMEOUT" } });
  state = "COMPLETED";
  expect(await app.runs.resume(result.runId)).toMatchObject({ output: "late" });
  expect(methods.filter((method) => method !== "GetTask")).toEqual(["SendMessage"]);
});

test("a shutdown leaves the remote task working, and the next process goes on with it", async () => {
  let state = "WORKING";
  const { url, methods } = await plainAgent((method) =>
    method === "GetTask" ? task(state, "late") : { task: task(state) },
  );
  const dir = mkdtempSync(join(tmpdir(), "conclave-a2a-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const config = {
    drain: 50,
    store: { use: "sqlite", config: { path: join(dir, "runs.db") } },
    agents: { main: partner(url) },
  };
  const app = await start(config);
  const result = app.run("go");
  await vi.waitUntil(() => methods.includes("GetTask"), 20_000);
  await app.close();
  state = "COMPLETED";
  expect(await (await start(config)).runs.resume((await result).runId)).toMatchObject({ output: "late" });
  expect(methods.filter((method) => method !== "GetTask")).toEqual(["SendMessage"]);
});

test("a failure names its cause", async () => {
  const errorOf = async (url: string, config = {}) => ((await (await calling(url, config)).run("go")) as any).error;
  const failing = await plainAgent(() => ({ task: task("REJECTED", "closed on Mondays") }));
  expect((await errorOf(failing.url)).message).toContain("rejected: closed on Mondays");
  const large = await plainAgent(() => ({ task: task("COMPLETED", "x".repeat(5000)) }));
  expect((await errorOf(large.url, { maxSize: 1000 })).code).toBe("TOO_LARGE");
  expect((await errorOf(`${(await served(only(echo))).url}/wrong`)).message).toContain("no agent card");
});

test("a card cannot send a message to another origin unless the config names it", async () => {
  const other = await plainAgent(() => ({ message: { messageId: "m", role: "ROLE_AGENT", parts: [{ text: "hi" }] } }));
  const { url } = await plainAgent(() => ({}), other.url);
  expect(await (await calling(url)).run("go")).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
  expect(other.methods).toEqual([]);
  expect(await (await calling(url, { origins: [other.url] })).run("go")).toMatchObject({ output: "hi" });
});
