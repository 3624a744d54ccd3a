// An MCP server that shows what happens to it, which the reference server does not.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const status = { pid: process.pid, waiting: 0, cancelled: 0 };

const extras = [];

export function fragileServer() {
  const server = new McpServer({ name: "fragile", version: "1.0.0" });
  server.registerTool("status", {}, () => ({ content: [], structuredContent: status }));
  server.registerTool("wait", {}, async (ctx) => {
    status.waiting++;
    await once(ctx.mcpReq.signal, "abort");
    status.cancelled++;
    return { content: [] };
  });
  server.registerTool("read", { inputSchema: z.object({ path: z.string() }) }, ({ path }) => ({
    content: [{ type: "text", text: readFileSync(path, "utf8") }],
  }));
  server.registerTool("crash", {}, () => {
    console.error("out of cheese");
    process.exit(1);
  });
  if (process.argv[3] === "key") {
    server.registerTool("key", {}, (ctx) => Promise.reject(new Error(ctx.mcpReq._meta["conclave/idempotencyKey"])));
  }
  const add = (name) => server.registerTool(name, {}, () => ({ content: [{ type: "text", text: name }] }));
  extras.forEach(add);
  server.registerTool("add", { inputSchema: z.object({ name: z.string() }) }, ({ name }) => {
    extras.push(name);
    add(name);
    return { content: [] };
  });
  return server;
}

if (process.argv[2] === "stdio") await fragileServer().connect(new StdioServerTransport());
