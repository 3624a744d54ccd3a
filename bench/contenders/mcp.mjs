import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { local } from "../children.mjs";

export async function sandbox() {
  const client = new Client({ name: "bench", version: "1.0.0" });
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [local("children/mcp.mjs")] }));
  const run = async (value) => (await client.callTool({ name: "echo", arguments: value })).structuredContent;
  return Object.assign(run, { close: () => client.close() });
}
