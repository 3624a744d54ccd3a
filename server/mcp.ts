import {
  type CallToolResult,
  createMcpHandler,
  type InputRequiredResult,
  isInputRequiredResult,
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
import { questionToUser } from "../protocol/plugin/waits.js";
import { Stop, whenAborted } from "../protocol/util/signals.js";
import { check } from "./endpoint.js";
import { type Gateway, VERSION } from "./gateway.js";
import { OPERATOR } from "./identity/caller.js";
import { visibleRefusal } from "./identity/visible.js";
import { Answers, type ToolCall } from "./mcp-answers.js";
import { toContent } from "./mcp-content.js";
import { ANSWER, ANSWER_SCHEMA, howToAnswer, Questions } from "./mcp-questions.js";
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
    const tools = await Promise.all(named.map(async ([name, agent]) => toTool(name, await gateway.describe(agent))));
    // Only a recorded run can ask a question.
    return { tools: gateway.app.records ? tools.map(withAnswer) : tools };
  });
  server.setRequestHandler("tools/call", async ({ params }, ctx) => {
    const agent = toolNames(gateway.agents()).get(params.name);
    if (!agent) throw new ProtocolError(ProtocolErrorCode.InvalidParams, `there is no tool "${params.name}"`);
    const report = progressReporter(ctx);
    const heartbeat = report && setInterval(() => report(), HEARTBEAT);
    const answered = new Stop();
    const client = clientOf(ctx) ?? stdioClient(ctx.mcpReq.signal, answered);
    const traceparent = ctx.mcpReq._meta?.traceparent;
    const order: Order = {
      agent,
      traceparent: typeof traceparent === "string" ? traceparent : undefined,
      onChunk: report && (({ type, text }: Chunk) => (type === "text" ? report(text as string) : undefined)),
    };
    try {
      return await callTool(gateway, { server, request: ctx.mcpReq, client }, order, params.arguments ?? {});
    } catch (error) {
      return toFailure(visibleRefusal(client.caller, ConclaveError.from(error)));
    } finally {
      answered.abort();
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

type Exchange = { server: Server; request: ServerContext["mcpReq"]; client: Client };
type Order = Pick<ToolCall, "agent" | "traceparent" | "onChunk">;

/** Starts a run, or goes on with the one whose question the call answers. */
async function callTool(
  gateway: Gateway,
  { server, request, client }: Exchange,
  order: Order,
  args: ToolCall["args"],
): Promise<CallToolResult | InputRequiredResult> {
  const { caller } = client;
  const admit: ToolCall["admit"] = async (run, work) => {
    if (request.requestState() === undefined) return gateway.admit(run, caller, work).result;
    // A 2026 client sends a form in a request of its own. If that times out, the model repeats the call without it.
    const { input, conversation } = await readArguments(gateway, order.agent, args);
    return gateway.goOn(input, { ...order, conversation }, client, run, work);
  };
  const answers = new Answers(gateway, { ...order, args, caller, signal: request.signal, admit });
  const questions = new Questions(server, request, answers);
  let result = await questions.resume(args);
  let isInConversation = false;
  if (!result) {
    const { input, conversation } = await readArguments(gateway, order.agent, args);
    isInConversation = conversation !== undefined;
    result = await answers.upToDate(await (await gateway.start(input, { ...order, conversation }, client)).result);
  }
  const end = await questions.ask(result);
  return isInputRequiredResult(end) ? end : toResult(end, gateway, isInConversation);
}

async function readArguments(
  gateway: Gateway,
  agent: string,
  { [ANSWER]: _answer, ...args }: ToolCall["args"],
): Promise<{ input?: unknown; conversation?: string }> {
  return (await gateway.describe(agent)).input?.type === "object" ? { input: args } : check(Wrapped, args);
}

/** Over stdio, a client cancels a call that has timed out and may then make it again, so that counts as leaving. */
function stdioClient(cancelled: AbortSignal, answered: Stop): Client {
  const isAnswered = new Promise<boolean>((end) => {
    whenAborted(cancelled, () => end(false));
    whenAborted(answered, () => end(true));
  });
  return { caller: OPERATOR, isAnswered };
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

function withAnswer(tool: Tool): Tool {
  const { inputSchema } = tool;
  return {
    ...tool,
    inputSchema: { ...inputSchema, properties: { ...inputSchema.properties, [ANSWER]: ANSWER_SCHEMA } },
  };
}

/** In a conversation, the next message answers a question, so the model needs no instructions. */
function toResult(result: Result, gateway: Gateway, isInConversation: boolean): CallToolResult {
  const _meta = { "conclave/runId": result.runId };
  // A model that is shown an error calls the tool again, which would ask for a second approval.
  if (!result.ok && result.error.code === "PAUSED") {
    const question = questionToUser(result);
    const texts = [gateway.pausedReply(result), ...(question && !isInConversation ? [howToAnswer(question)] : [])];
    return {
      content: texts.map((text) => ({ type: "text", text })),
      _meta: { ..._meta, "conclave/status": "paused", ...(question && { "conclave/question": question.id }) },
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
