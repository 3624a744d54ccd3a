import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const server = new McpServer({ name: "echo", version: "1.0.0" });
const inputSchema = z.object({ n: z.number(), text: z.string() });
server.registerTool("echo", { inputSchema }, (value) => ({ content: [], structuredContent: value }));
await server.connect(new StdioServerTransport());
