import {
  type CallToolResult,
  createMcpHandler,
  type McpHttpHandler,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
  type Tool,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";
import { assignAliases } from "../agents/loop/aliases.js";
import { ConclaveError, type ErrorData } from "../protocol/errors.js";
import type { Chunk, Description, Result } from "../protocol/plugin/context.js";
import { whenAborted } from "../protocol/util/signals.js";
import { check } from "./endpoint.js";
import { type Gateway, VERSION } from "./gateway.js";
import { OPERATOR } from "./identity/caller.js";
import { visibleRefusal } from "./identity/visible.js";
import { toContent } from "./mcp-content.js";
import type { Client } from "./repeats.js";
import { Id } from "./schemas.js";

/** A tool's arguments are an object, so an agent that takes anything else gets them in this wrapper. */
const Wrapped = z.strictObject({
  input: z.unknown().refine((input) => input !== undefined, "is required"),
  conversation: Id.optional(),
});
const ANY_INPUT = { description: "The message or task", anyOf: [{ type: "string" }, { type: "object" }] };
const CONVERSATION = { type: "string", description: "Calls that share this id continue one conversation" };
/** Clients give up on a call that shows no progress, most of them after a minute. */
const HEARTBEAT = 10_000;

export function mcpOverHttp(gateway: Gateway): McpHttpHandler {
  return createMcpHandler(() => mcpServer(gateway), { onerror: (error) => gateway.app.log.debug(error.message) });
}

export function mcpOverStdio(gateway: Gateway): { close(): Promise<void> } {
  return serveStdio(() => mcpServer(gateway), { onerror: (error) => gateway.app.log.warn(error.message) });
}

/** Uses the SDK's low-level server, since the agents change with each reload and check their own input. */
function mcpServer(gateway: Gateway): Server {
  const server = new Server({ name: "conclave", version: VERSION }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", async () => {
    const named = [...toolNames(gateway.agents())];
    return {
      tools: await Promise.all(named.map(async ([name, agent]) => toTool(name, await gateway.describe(agent)))),
    };
  });
  server.setRequestHandler("tools/call", async ({ params }, ctx) => {
    const agent = toolNames(gateway.agents()).get(params.name);
    if (!agent) throw new ProtocolError(ProtocolErrorCode.InvalidParams, `there is no tool "${params.name}"`);
    const report = progressReporter(ctx);
    const heartbeat = report && setInterval(() => report(), HEARTBEAT);
    try {
      return toResult(await run(gateway, agent, params.arguments ?? {}, ctx, report), gateway);
    } catch (error) {
      return toFailure(visibleRefusal(clientOf(ctx)?.caller ?? OPERATOR, ConclaveError.from(error)));
    } finally {
      clearInterval(heartbeat);
    }
  });
  return server;
}

/** Absent over stdio, where the client is the operator. */
const clientOf = ({ http }: ServerContext) => http?.authInfo?.extra?.client as Client | undefined;

type Report = (message?: string) => Promise<void>;

/** Gives undefined if the client has not asked for progress. */
function progressReporter({ mcpReq }: ServerContext): Report | undefined {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let progress = 0;
  return async (message) => {
    if (mcpReq.signal.aborted) return;
    const params = { progressToken, progress: ++progress, message };
    await mcpReq.notify({ method: "notifications/progress", params }).catch(() => {});
  };
}

async function run(
  gateway: Gateway,
  agent: string,
  args: object,
  ctx: ServerContext,
  report?: Report,
): Promise<Result> {
  const { mcpReq } = ctx;
  const takesObject = (await gateway.describe(agent)).input?.type === "object";
  const { input, conversation } = takesObject ? { input: args, conversation: undefined } : check(Wrapped, args);
  const traceparent = mcpReq._meta?.traceparent;
  const order = {
    agent,
    conversation,
    traceparent: typeof traceparent === "string" ? traceparent : undefined,
    onChunk: report && (({ type, text }: Chunk) => (type === "text" ? report(text as string) : undefined)),
  };
  const overHttp = clientOf(ctx);
  if (overHttp) return (await gateway.start(input, order, overHttp)).result;
  // A client cancels a call that has timed out, and may then make it again, so a cancellation counts as leaving.
  let end!: (isAnswered: boolean) => void;
  const isAnswered = new Promise<boolean>((resolve) => {
    end = resolve;
  });
  whenAborted(mcpReq.signal, () => end(false));
  return (await gateway.start(input, order, { caller: OPERATOR, isAnswered })).result.finally(() => end(true));
}

/** The agents by tool name. Models accept fewer characters in one than an agent's name may hold. */
function toolNames(agents: string[]): Map<string, string> {
  const aliases = assignAliases(agents);
  return new Map(agents.map((agent) => [aliases.get(agent) as string, agent]));
}

function toTool(name: string, { name: title, description = `Runs the agent "${title}"`, input }: Description): Tool {
  if (input?.type === "object") return { name, title, description, inputSchema: { ...input, type: "object" } };
  // The agent's schema gets its own `$id`, so that the references inside it still point at it.
  const { $schema: _dialect, ...own } = input ?? {};
  const inner = JSON.stringify(own).includes('"$ref"') ? { $id: "urn:conclave:input", ...own } : own;
  const properties = { input: Object.keys(own).length ? inner : ANY_INPUT, conversation: CONVERSATION };
  return { name, title, description, inputSchema: { type: "object", properties, required: ["input"] } };
}

function toResult(result: Result, gateway: Gateway): CallToolResult {
  const _meta = { "conclave/runId": result.runId };
  // A model that is shown an error calls the tool again, which would ask for a second approval.
  if (!result.ok && result.error.code === "PAUSED") {
    return {
      content: [{ type: "text", text: gateway.pausedReply(result) }],
      _meta: { ..._meta, "conclave/status": "paused" },
    };
  }
  if (!result.ok) return { ...toFailure(result.error), _meta };
  return { ...toContent(result.output), _meta };
}

function toFailure({ code, message, retryable }: ErrorData): CallToolResult {
  // An output is refused only after the work that made it.
  const mayHaveActed = retryable === false || (code === "INVALID_OUTPUT" && !retryable);
  const warning = mayHaveActed ? "\nDo not repeat this call: part of its work may have been done." : "";
  return { isError: true, content: [{ type: "text", text: `${code}: ${message}${warning}` }] };
}
