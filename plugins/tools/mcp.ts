import type { CallToolResult, Tool } from "@modelcontextprotocol/client";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type JsonObject } from "../../protocol/json.js";
import type { Description } from "../../protocol/plugin/context.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import { ProgramSettings, text } from "./program.js";

const Config = z
  .strictObject({
    ...ProgramSettings.partial().shape,
    url: z.url({ protocol: /^https?$/ }).optional(),
    headers: z.record(z.string(), text).optional(),
    tools: z.array(z.string()).optional(),
  })
  .refine(({ command, url }) => !command !== !url, "needs either command or url")
  .refine(({ url, args, env, cwd }) => !url || !(args || env || cwd), "args, env and cwd go with command, not url")
  .refine(({ command, headers }) => !command || !headers, "headers go with url, not command");

function describe({ name, title, description, inputSchema, outputSchema }: Tool): Description {
  return {
    name,
    description: description ?? title,
    input: inputSchema as JsonObject,
    output: outputSchema as JsonObject,
  };
}

/** Structured content if there is some, else the text, else the blocks as they came. */
function outputOf({ content, structuredContent, isError }: CallToolResult): unknown {
  const texts = content.flatMap((block) => (block.type === "text" ? [block.text] : []));
  if (isError) throw new ConclaveError("PLUGIN_FAILED", texts.join("\n") || "the tool failed and gave no reason");
  return structuredContent ?? (texts.length === content.length ? texts.join("\n") : content);
}

export default definePlugin({
  description: "The tools of an MCP server",
  config: Config,
  spawns: true,
  // A command such as npx may download the server first.
  defaults: { startTimeout: 60_000 },
  async setup(ctx) {
    const { Session, SessionExpired } = await import("./mcp-session.js");
    const { command = "", args, env, cwd, url, headers = {}, tools: chosen } = ctx.config;
    const server = url ? { url, headers } : { command, args, env, cwd };
    ctx.signal.throwIfAborted();
    let session = new Session(ctx, server);
    ctx.defer(() => session.close());

    const offered = await session.ready;
    const names = offered.map(({ name }) => name);
    const missing = chosen?.find((name) => !names.includes(name));
    if (missing !== undefined) {
      const problem = `the MCP server of "${ctx.name}" has no tool "${missing}"${didYouMean(missing, names)}`;
      throw new ConclaveError("INVALID_CONFIG", problem);
    }

    async function attempt(tool: string, input: JsonObject, signal: AbortSignal): Promise<CallToolResult> {
      signal.throwIfAborted();
      if (session.ended) session = new Session(ctx, server);
      const current = session;
      await current.ready;
      return current.call(tool, input, signal);
    }
    const call: typeof attempt = (...request) =>
      attempt(...request).catch((error) =>
        error instanceof SessionExpired ? attempt(...request) : Promise.reject(error),
      );
    return { call, tools: offered.filter(({ name }) => chosen?.includes(name) ?? true).map(describe) };
  },
  tools: (ctx) => ctx.self.tools,
  async execute(input, ctx) {
    const { tool, self } = ctx;
    if (tool === undefined || !self.tools.some(({ name }) => name === tool)) {
      const names = self.tools.map(({ name }) => `${ctx.name}.${name}`);
      const advice = (tool && didYouMean(`${ctx.name}.${tool}`, names)) || `; call one of ${names.join(", ")}`;
      throw new ConclaveError(
        "NOT_FOUND",
        `"${tool === undefined ? ctx.name : `${ctx.name}.${tool}`}" is not a tool${advice}`,
      );
    }
    const given = input ?? {};
    if (!isJsonObject(given))
      throw new ConclaveError("INVALID_INPUT", `"${ctx.name}.${tool}" takes an object of arguments`);
    return outputOf(await self.call(tool, given, ctx.signal));
  },
});
