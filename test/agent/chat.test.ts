import { expect, test } from "vitest";
import { delta, type Handler, refuse, SSE, say, startProvider, toolCalls } from "../models/server.js";
import { cli, gate, project, spawnCli } from "../support.js";

async function setUp(handlers: Handler[], tool = "orders") {
  const { baseUrl, requests } = await startProvider(...handlers);
  const cwd = project({
    "orders.mjs": "export default () => ({ status: 'shipped' })",
    "conclave.yaml": `
plugins:
  llm: { use: openai-compatible, config: { baseUrl: "${baseUrl}", model: m } }
  orders: { use: ./orders.mjs, isolation: inline }
agents:
  main: { model: llm, tools: [${tool}] }`,
  });
  const said = (index: number) => requests[index]!.body.messages.map((message: any) => message.content);
  return { cwd, said };
}

const lookUp = say({ tool_calls: toolCalls(["orders", { id: 7 }]) }, "tool_calls");

test("answers each line, shows tools apart from answers, and continues in a later process", async () => {
  const { cwd, said } = await setUp([lookUp, say("Shipped.\u001b[2J"), say("Hello."), say("Yes.")]);
  const first = await cli(["chat", "--conversation", "c"], { cwd, input: "order 7?\n\n/new\nhi\n/exit\nunread\n" });
  expect(first).toMatchObject({ code: 0, stdout: "Shipped.\ufffd[2J\nHello.\n" });
  expect(first.stderr).toContain('-> orders {"id":7}\n<- orders {"status":"shipped"}');
  expect(said(2)).toEqual(["hi"]);
  expect(await cli(["chat", "--conversation", "c"], { cwd, input: "sure?" })).toMatchObject({ stdout: "Yes.\n" });
  expect(said(3)).toEqual(["order 7?", null, '{"status":"shipped"}', "Shipped.\u001b[2J", "sure?"]);
});

test("prints text before the answer is complete", async () => {
  const seen = gate();
  const slow: Handler = async (response) => {
    response.writeHead(200, SSE).write(delta({ content: "Once " }));
    await seen;
    response.end(delta({ content: "upon" }, "stop"));
  };
  const { child, printed, exited } = spawnCli(["chat"], await setUp([slow]));
  child.stdin.end("a story\n");
  await printed(/Once /);
  seen.open();
  expect(await exited).toMatchObject({ code: 0, stdout: "Once upon\n" });
});

test("goes on after a failure, and a pipe learns of it from the exit code", async () => {
  const { cwd } = await setUp([refuse(401, "no"), say("Hello.")]);
  const exit = await cli(["chat"], { cwd, input: "one\ntwo\n" });
  expect(exit).toMatchObject({ code: 1, stdout: "Hello.\n", stderr: expect.stringContaining("check its apiKey") });
});

test("takes no piped line for an approval", async () => {
  const { cwd, said } = await setUp([lookUp, say("Hm?")], "{ name: orders, approval: true }");
  const { stderr } = await cli(["chat"], { cwd, input: "order 7?\ny\n" });
  expect(stderr).toContain("conclave approve ");
  expect(said(1)).toEqual([expect.stringContaining("waits for a person to approve orders"), "y"]);
});

test("talks to an agent that does not stream, and names one that does not exist", async () => {
  const { cwd } = await setUp([]);
  const { stdout } = await cli(["chat", "--agent", "orders"], { cwd, input: "hi\n" });
  expect(JSON.parse(stdout)).toEqual({ status: "shipped" });
  expect(await cli(["chat", "--agent", "mian"], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('"main"'),
  });
});

test("reads JSON for an agent that takes no text, and goes on after a line that is malformed", async () => {
  const cwd = project({ "conclave.yaml": "agents:\n  main: { use: calculator }" });
  const { code, stdout, stderr } = await cli(["chat"], { cwd, input: '{"expression"\n{"expression":"6*7"}\n5\n' });
  expect([code, stdout.match(/\d+/g)]).toEqual([1, ["42", "5"]]);
  expect(stderr).toContain('"main" takes JSON');
});
