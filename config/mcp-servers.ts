import { z } from "zod";

/** What clients write for their own use. Approval is Conclave's `approval`, whatever a client was told to skip. */
const CLIENT_KEYS = { autoApprove: z.unknown(), alwaysAllow: z.unknown(), trust: z.unknown() };
const scalar = z.union([z.string(), z.number(), z.boolean()]);
const transport = z.enum(["stdio", "http", "streamable-http", "streamableHttp"]);

/** One of `mcpServers`, as desktop clients write it. Any other key is a setting of the core, such as `permissions`. */
export const McpServer = z
  .looseObject({
    command: z.string().min(1),
    args: z.array(scalar),
    env: z.record(z.string(), scalar),
    cwd: z.string(),
    url: z.string(),
    serverUrl: z.string(),
    httpUrl: z.string(),
    headers: z.record(z.string(), scalar),
    tools: z.array(z.string()),
    type: transport,
    transportType: transport,
    disabled: z.boolean(),
    timeout: z.string("needs a unit, as in 60s: some clients mean seconds by a number, and others milliseconds"),
    ...CLIENT_KEYS,
  })
  .partial();

/** The same server as an entry of `plugins`, where `use` is the plugin that speaks MCP. */
export function entryOf(server: z.infer<typeof McpServer>, use: string): Record<string, unknown> {
  const { command, args, env, cwd, serverUrl, httpUrl, url = serverUrl ?? httpUrl, headers, tools, ...rest } = server;
  const { disabled, type: _type, transportType: _transportType, ...settings } = rest;
  // Clients write an empty `env` or `headers` for either kind of server.
  const config = url && !command ? { url, headers, tools } : { command, args, env, cwd, url, tools };
  return {
    use,
    config: Object.fromEntries(Object.entries(config).filter(([, value]) => value !== undefined)),
    ...(disabled && { enabled: false }),
    ...Object.fromEntries(Object.entries(settings).filter(([key]) => !(key in CLIENT_KEYS))),
  };
}
