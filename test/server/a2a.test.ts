import { type Context, filePart } from "conclave-agents";
import { expect, test, vi } from "vitest";
import { a2a, message, resultsIn } from "./a2a-client.js";
import { servedWithAuth } from "./identities.js";
import { echo, held, served, stages } from "./support.js";

const only = (use: unknown) => ({ agents: { main: { use, description: "Books tables" } } });
const stateOf = (task: any) => task.status.state.replace("TASK_STATE_", "");
const saidBy = (task: any) => task.status.message.parts[0].text;

async function booking(_: unknown, ctx: Context) {
  const guests = await ctx.question({ text: "How many?", schema: { type: "integer" } });
  return { guests, name: await ctx.question({ text: "Which name?" }) };
}

test("a task is a run, a context is a conversation, and a repeated message runs once", async () => {
  const use = vi.fn(echo);
  const server = await served(only(use));
  const { say, rpc } = a2a(server);
  const task = await say("hello", { messageId: "1", contextId: "c" });
  expect(task).toMatchObject({ contextId: "c", artifacts: [{ parts: [{ text: "hello" }] }] });
  expect(await server.app.runs.get(task.id)).toMatchObject({ status: "done", conversation: "c" });
  expect(await say("hello", { messageId: "1", contextId: "c" })).toEqual(task);
  expect(use).toHaveBeenCalledOnce();
  const other = await say("hello", { messageId: "1", contextId: "d" });
  const { result: page } = await rpc("ListTasks", { pageSize: 1 });
  expect(page).toMatchObject({ totalSize: 2, tasks: [{ id: other.id }] });
  expect((await rpc("ListTasks", { pageToken: page.nextPageToken })).result.tasks).toMatchObject([{ id: task.id }]);
});

test("data and files keep their form both ways", async () => {
  const use = vi.fn(echo);
  const { say } = a2a(await served(only(use)));
  expect((await say("", { parts: [{ data: { n: 1 } }] })).artifacts[0].parts[0].data).toEqual({ n: 1 });
  const parts = [{ text: "see" }, { raw: "AAEC", mediaType: "image/png", filename: "a.png" }];
  expect((await say("", { parts })).artifacts[0].parts).toEqual(parts);
  expect(use.mock.lastCall?.[0]).toEqual({
    parts: [{ type: "text", text: "see" }, filePart("AAEC", "image/png", "a.png")],
  });
});

test("a question is input-required; an unfit answer is asked again, and a repeated one answers nothing more", async () => {
  const { say } = a2a(await served(only(booking)));
  const task = await say("a table");
  expect([stateOf(task), saidBy(task)]).toEqual(["INPUT_REQUIRED", "How many?"]);
  const taskId = task.id;
  expect(saidBy(await say("lots", { taskId }))).toMatch(/^That answer does not fit: .*integer.* How many\?$/);
  for (const _ of [1, 2]) expect(saidBy(await say("4", { taskId, messageId: "m" }))).toBe("Which name?");
  const done = await say("Ada", { contextId: task.contextId });
  expect(done).toMatchObject({ id: taskId, artifacts: [{ parts: [{ data: { guests: 4, name: "Ada" } }] }] });
  expect(done.history).toHaveLength(5);
  expect(await say("more", { taskId })).toMatchObject({ code: -32004 });
});

test("no message decides an approval, and a subscriber hears its outcome", async () => {
  const { ada, sam } = await servedWithAuth(stages({ use: echo, approval: true }));
  const { say, post } = a2a(ada);
  const { id } = await say("refund");
  expect(saidBy(await say("approve", { taskId: id }))).toContain("waiting for approval");
  const stream = await post("SubscribeToTask", { id });
  await sam.call(`/v1/runs/${id}/approve`, {});
  const [task, artifact, end] = resultsIn(await stream.text());
  expect([stateOf(task.task), stateOf(end.statusUpdate)]).toEqual(["INPUT_REQUIRED", "COMPLETED"]);
  expect(artifact.artifactUpdate.artifact.parts).toEqual([{ text: "refund" }]);
});

test.for([
  ["one two three", true, " three"],
  ["something else", undefined, "something else"],
] as const)("a stream's artifact ends as the answer %j", async ([output, append, text]) => {
  const use = async (_: unknown, ctx: Context) => {
    for (const piece of ["one", " two"]) await ctx.write(piece);
    return output;
  };
  const { post } = a2a(await served(only(use)));
  const [first, ...rest] = resultsIn(await (await post("SendStreamingMessage", message("go"))).text());
  expect([stateOf(first.task), stateOf(rest.pop().statusUpdate)]).toEqual(["WORKING", "COMPLETED"]);
  const pieces = rest.map(({ artifactUpdate }) => [artifactUpdate.append, artifactUpdate.artifact.parts[0].text]);
  expect(pieces).toEqual([
    [undefined, "one"],
    [true, " two"],
    [append, text],
  ]);
});

test("an agent may answer with a plain message", async () => {
  const use = (input: unknown, ctx: Context) => {
    ctx.setDetails({ a2aReply: "message" });
    return input;
  };
  const { result } = await a2a((await servedWithAuth(only(use))).ada).rpc("SendMessage", message("hi"));
  expect(result.message).toMatchObject({ role: "ROLE_AGENT", parts: [{ text: "hi" }] });
});

test("a task outlives its stream", async () => {
  const { use, release } = held();
  const server = await served(only(use), { reconnect: 0 });
  const { post, rpc } = a2a(server);
  const reader = (await post("SendStreamingMessage", message("go"))).body!.getReader();
  const { id } = resultsIn(Buffer.from((await reader.read()).value!).toString())[0].task;
  await reader.cancel();
  const stream = await post("SubscribeToTask", { id });
  await rpc("GetTask", { id });
  release.open();
  expect(stateOf(resultsIn(await stream.text()).at(-1).statusUpdate)).toBe("COMPLETED");
});

test("a task that was returned at once can be cancelled", async () => {
  const { use, entered, stopped } = held();
  const { say, rpc } = a2a(await served(only(use)));
  const { id } = await say("go", {}, { returnImmediately: true });
  await entered;
  expect(stateOf((await rpc("CancelTask", { id })).result)).toBe("CANCELED");
  expect(await stopped).toBe("CANCELLED");
});

test("a customer reaches no other's task, and sees no internal error", async () => {
  const use = (input: string, ctx: Context) =>
    input === "break" ? Promise.reject(new Error("SECRET")) : booking(input, ctx);
  const { ada, bob } = await servedWithAuth(only(use));
  const { id } = await a2a(ada).say("a table");
  const { rpc, say } = a2a(bob);
  for (const method of ["GetTask", "CancelTask", "SubscribeToTask"])
    expect((await rpc(method, { id })).error.code).toBe(-32001);
  expect((await say("4", { taskId: id })).code).toBe(-32001);
  expect((await rpc("ListTasks", {})).result).toMatchObject({ tasks: [], totalSize: 0 });
  expect(saidBy(await say("break"))).toBe("PLUGIN_FAILED: the request could not be completed");
});

test("with credentials, the public card says how to sign in, and only the extended one describes the agent", async () => {
  const { call, url, ada } = await servedWithAuth(only(echo));
  const { body } = await call("/.well-known/agent-card.json");
  expect(body).toMatchObject({ supportedInterfaces: [{ url: `${url}/a2a/main` }], securitySchemes: { bearer: {} } });
  expect(JSON.stringify(body)).not.toContain("Books tables");
  expect((await a2a(ada).rpc("GetExtendedAgentCard", {})).result.description).toBe("Books tables");
  expect((await call("/a2a/absent/.well-known/agent-card.json")).status).toBe(404);
});

test("a faulty request is told its fault", async () => {
  const server = await served(only(echo));
  const { say } = a2a(server);
  expect(await say("", { parts: [] })).toMatchObject({ code: -32602, message: expect.stringContaining("parts") });
  expect((await say("", { parts: [{ kind: "file" }] })).message).toContain("needs one of text");
  const old = await server.call("/a2a/main", { jsonrpc: "2.0", id: 1, method: "message/send", params: {} });
  expect(old.body.error).toMatchObject({ code: -32009, message: expect.stringContaining("A2A-Version: 1.0") });
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: "{" };
  expect(await (await fetch(`${server.url}/a2a/main`, init)).json()).toMatchObject({ error: { code: -32700 } });
});

test("a customer's answer cannot ask for a step, which would show tool results", async () => {
  const { ada } = await servedWithAuth(only((_: unknown, ctx: Context) => ctx.question({ text: "What?", schema: {} })));
  const { say } = a2a(ada);
  const { id: taskId } = await say("hello");
  const refusal = await say("", { taskId, parts: [{ data: { $op: "step" } }] });
  expect(refusal.message).toContain("only staff");
  expect(stateOf(await say("", { taskId, parts: [{ data: { n: 1 } }] }))).toBe("COMPLETED");
});
