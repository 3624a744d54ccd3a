import type { FastifyInstance } from "fastify";
import type { McpHttpHandler } from "../bundled/mcp-server.js";
import type { Gateway } from "./gateway.js";
import { onDisconnect } from "./route.js";

/** MCP over Streamable HTTP. The SDK is loaded by the first request. */
export function mountMcp(http: FastifyInstance, gateway: Gateway): void {
  let handler: Promise<McpHttpHandler> | undefined;
  http.route({
    method: ["GET", "POST", "DELETE"],
    url: "/mcp",
    async handler({ method, headers, body }, reply) {
      handler ??= import("./mcp.js").then(({ mcpOverHttp }) => mcpOverHttp(gateway));
      const left = new AbortController();
      onDisconnect(reply, () => left.abort());
      const init = { method, headers: headers as Record<string, string>, signal: left.signal };
      return (await handler).fetch(new Request("http://localhost/mcp", init), { parsedBody: body });
    },
  });
  http.addHook("preClose", async () => (await handler)?.close());
}
