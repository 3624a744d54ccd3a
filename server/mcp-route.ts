import { randomUUID } from "node:crypto";
import type { McpHttpHandler } from "@modelcontextprotocol/server";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { httpClient } from "./client.js";
import type { Gateway } from "./gateway.js";

const SESSION = "mcp-session-id";
const RequestId = z.union([z.string(), z.number()]);
const Message = z.object({
  method: z.string(),
  id: RequestId.optional(),
  params: z.object({ requestId: RequestId.optional() }).optional(),
});

/**
 * MCP over Streamable HTTP. The SDK is loaded by the first request.
 *
 * A 2025 client that gives up on a call keeps its connection, and says so in another request. It gets a session id only
 * so that the server can tell whose call that is.
 */
export function mountMcp(http: FastifyInstance, gateway: Gateway): void {
  let handler: Promise<McpHttpHandler> | undefined;
  const calls = new Map<string, () => void>();
  http.route({
    method: ["GET", "POST", "DELETE"],
    url: "/mcp",
    config: { role: "customer" },
    async handler({ method, headers, body, caller }, reply) {
      handler ??= import("./mcp.js").then(({ mcpOverHttp }) => mcpOverHttp(gateway));
      const message = Message.safeParse(body).data;
      const key = JSON.stringify([caller.user, headers[SESSION], message?.id ?? message?.params?.requestId]);
      const client = httpClient(reply);
      if (message?.method === "initialize") reply.header(SESSION, randomUUID());
      if (message?.method === "notifications/cancelled") calls.get(key)?.();
      if (message?.method === "tools/call" && headers[SESSION]) {
        const answered = client.isAnswered.finally(() => calls.delete(key));
        client.isAnswered = Promise.race([answered, new Promise<false>((end) => calls.set(key, () => end(false)))]);
      }

      const left = new AbortController();
      void client.isAnswered.then((isAnswered) => isAnswered || left.abort());
      const init = { method, headers: headers as Record<string, string>, signal: left.signal };
      // The SDK hands `authInfo` to the tool's handler as it is.
      const authInfo = { token: "", clientId: "", scopes: [], extra: { client } };
      return (await handler).fetch(new Request("http://localhost/mcp", init), { parsedBody: body, authInfo });
    },
  });
  http.addHook("preClose", async () => (await handler)?.close());
}
