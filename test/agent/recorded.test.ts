import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { definePlugin } from "conclave-agents/plugin";
import { describe, expect, test } from "vitest";
import { cli, project, ROOT, until } from "../support.js";
import { calling, echo, startScripted } from "./helpers.js";

test("a replay needs no MCP server, and sets no tool up", async () => {
  const cwd = project({
    "model.mjs": `export default ({ messages, tools }) => messages.length > 1
      ? { text: tools.map(({ name }) => name).join() }
      : { toolCalls: [{ id: "1", name: "server_status", arguments: "{}" }] };`,
    "orders.mjs": `import { writeFileSync } from "node:fs";
      export default { setup: (ctx) => writeFileSync(ctx.dir + "/connected", ""), execute: () => 1 };`,
    "server.mjs": `import ${JSON.stringify(join(ROOT, "test/tools/fragile-server.mjs"))};`,
    "conclave.yaml": `plugins:
  llm: { use: ./model.mjs, isolation: inline }
  orders: { use: ./orders.mjs, isolation: inline }
  server: { use: mcp, config: { command: node, args: [server.mjs, stdio] }, permissions: { spawn: true } }
agents:
  main: { model: llm, tools: [server, orders] }`,
  });
  const stdout = "server_status,server_wait,server_read,server_crash,server_add,orders\n";
  expect(await cli(["run", "go", "--run-id", "r"], { cwd })).toMatchObject({ code: 0, stdout });
  for (const file of ["server.mjs", "connected"]) rmSync(join(cwd, file), { force: true });
  expect(await cli(["replay", "r"], { cwd })).toEqual({ code: 0, stdout, stderr: "" });
  expect(existsSync(join(cwd, "connected"))).toBe(false);
});

test("a tool that describes itself anew does not make a resumed agent ask its model again", async () => {
  let listings = 0;
  const files = () =>
    definePlugin({ tools: () => [{ name: "read", description: `List ${++listings}` }], execute: () => "text" });
  const tools = [{ name: "files", approval: true }];
  const { app, said } = await startScripted([calling(["files_read"]), "Read."], { tools }, { files: { use: files() } });
  await app.run("go", { runId: "r" });
  await app.configure("files", { use: files() });
  await until(async () => (await app.describe("files")).tools?.[0]?.description === "List 2");
  expect(await app.runs.approve("r")).toMatchObject({ output: "Read." });
  expect(said(1)).toEqual(["go", "", "text"]);
});

describe("the stream after an approval", () => {
  const script = [
    { text: "Let me look.", ...calling(["echo", 1]) },
    { text: "Let me look.", reasoning: "Hm.", ...calling(["pay", 2], ["echo", 3], ["pay", 4]) },
    "Let me look.",
  ];
  const tools = ["echo", { name: "pay", approval: true }];
  function listener() {
    const chunks: any[] = [];
    const heard = () => chunks.splice(0).map(({ type, text, name }) => text ?? `<${type} ${name}>`);
    return { onChunk: (chunk: unknown) => void chunks.push(chunk), heard: () => heard().join("") };
  }

  test.each([[[]], [["redact"]]])("goes on where it stopped, behind the middleware %j", async (middleware) => {
    const { app } = await startScripted(script, { tools, middleware }, { echo, pay: echo });
    const { onChunk, heard } = listener();
    await app.run("go", { runId: "r", onChunk });
    expect(heard()).toMatch(/<tool-call pay><tool-result echo>$/);
    const [first, second] = await app.runs.approvals("r");
    await app.runs.approve(first!.id, { onChunk, reject: true });
    expect(heard()).toBe("<tool-result pay>");
    await app.runs.approve(second!.id, { onChunk });
    expect(heard()).toBe("<tool-result pay>Let me look.");
  });

  test("starts from the beginning if nobody listened before", async () => {
    const { app } = await startScripted(script, { tools }, { echo, pay: echo });
    const { onChunk, heard } = listener();
    await app.run("go", { runId: "r" });
    await app.runs.approve("r", { onChunk, all: true });
    expect(heard().match(/Let me look/g)).toHaveLength(3);
  });
});
