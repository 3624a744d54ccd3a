import type { Tool } from "@modelcontextprotocol/client";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type JsonObject } from "../../protocol/json.js";
import type { Description } from "../../protocol/plugin/context.js";
import { TOOLS_CHANGED } from "../../protocol/plugin/events.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import { sharedKeyOf } from "./call-key.js";
import { outputOf } from "./mcp-result.js";
import type { Session as McpSession } from "./mcp-session.js";
import { dependOnScripts, ProgramSettings, text } from "./program.js";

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

function unknownTool(plugin: string, tool: string | undefined, tools: Tool[]): ConclaveError {
  const names = tools.map(({ name }) => `${plugin}.${name}`);
  const asked = tool === undefined ? plugin : `${plugin}.${tool}`;
  const advice = (tool && didYouMean(asked, names)) || `; call one of ${names.join(", ")}`;
  return new ConclaveError("NOT_FOUND", `"${asked}" is not a tool${advice}`);
}

export default definePlugin({
  description: "The tools of an MCP server",
  config: (scope) => Config.overwrite((settings) => dependOnScripts(scope, settings)),
  spawns: ({ url }) => !url,
  // A command such as npx may download the server first.
  defaults: { startTimeout: 60_000 },
  async setup(ctx) {
    const { Session, SessionExpired } = await import("./mcp-session.js");
    const { command = "", args, env, cwd, url, headers = {}, tools: chosen } = ctx.config;
    const server = url ? { url, headers } : { command, args, env, cwd };
    ctx.signal.throwIfAborted();
    const announce = () => ctx.emit(TOOLS_CHANGED);
    let session = new Session(ctx, server, announce);
    ctx.defer(() => session.close());

    const names = (await session.tools()).map(({ name }) => name);
    const missing = chosen?.find((name) => !names.includes(name));
    if (missing !== undefined) {
      const problem = `the MCP server of "${ctx.name}" has no tool "${missing}"${didYouMean(missing, names)}`;
      throw new ConclaveError("INVALID_CONFIG", problem);
    }

    async function attempt<T>(work: (session: McpSession, tools: Tool[]) => T): Promise<T> {
      if (session.ended) {
        session = new Session(ctx, server, announce);
        // A server that has started again may have other tools.
        session.tools().then(announce, () => {});
      }
      const current = session;
      const offered = await current.tools();
      return work(current, chosen ? offered.filter(({ name }) => chosen.includes(name)) : offered);
    }
    const withSession: typeof attempt = (work) =>
      attempt(work).catch((error) => (error instanceof SessionExpired ? attempt(work) : Promise.reject(error)));
    return { withSession };
  },
  tools: (ctx) => ctx.self.withSession((_, tools) => tools.map(describe)),
  execute: (input, ctx) =>
    ctx.self.withSession(async (session, tools) => {
      const tool = tools.find(({ name }) => name === ctx.tool);
      if (!tool) throw unknownTool(ctx.name, ctx.tool, tools);
      const given = input ?? {};
      if (!isJsonObject(given)) {
        throw new ConclaveError("INVALID_INPUT", `"${ctx.name}.${tool.name}" takes an object of arguments`);
      }
      return outputOf(await session.call(tool, given, sharedKeyOf(ctx), ctx.signal));
    }),
});
