import { chmodSync, renameSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project, start, writeFiles } from "../support.js";
import { expectRefusalUntilForced } from "./changed-program.js";

const shell = (answer: string) => `#!/bin/sh\necho ${answer}\n`;
const mcp = (answer: string) => `
import { createInterface } from "node:readline";
const results = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
  "tools/list": { tools: [{ name: "now", inputSchema: { type: "object" } }] },
  "tools/call": { content: [{ type: "text", text: "${answer}" }] },
};
for await (const line of createInterface(process.stdin)) {
  const { id, method } = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] }));
}`;

describe.each([
  [
    "a command's argument",
    "pay",
    { use: "command", config: { command: "sh", args: ["pay.sh", "ledger.txt"], cwd: "job" } },
    "job/pay.sh",
    shell,
  ],
  ["a command", "pay", { use: "command", config: { command: "job/pay" } }, "job/pay", shell],
  [
    "an MCP server",
    "pay.now",
    { use: "mcp", config: { command: process.execPath, args: ["job/pay.mjs"] } },
    "job/pay.mjs",
    mcp,
  ],
])("the script of %s", (_, stage, entry, file, script) => {
  async function paused() {
    const root = project();
    let dir = join(root, "first");
    const pay = { ...entry, approval: true, permissions: { read: ["./job"] } };
    const config = { store: "sqlite", plugins: { pay }, agents: { main: { mode: "pipeline", stages: [stage] } } };
    writeFiles(dir, { "conclave.yaml": JSON.stringify(config), [file]: script("old") });
    chmodSync(join(dir, file), 0o755);
    const app = await start(join(dir, "conclave.yaml"));
    expect(await app.run({}, { runId: "r" })).toMatchObject({ error: { code: "PAUSED" } });
    const deploy = async () => {
      await app.close();
      renameSync(dir, join(root, "second"));
      dir = join(root, "second");
      return start(join(dir, "conclave.yaml"));
    };
    return { app, deploy, write: (files: Record<string, string>) => writeFiles(dir, files) };
  }

  test("is not run on an approval that was asked for before it changed", async () => {
    const { app, deploy, write } = await paused();
    write({ [file]: script("newer") });
    await expectRefusalUntilForced(app, deploy);
  });

  test("is approved after its project has moved and its data has changed", async () => {
    const { deploy, write } = await paused();
    write({ "job/ledger.txt": "paid", [file]: script("old") });
    expect(await (await deploy()).runs.approve("r")).toMatchObject({ output: "old" });
  });
});
