import { ConclaveError } from "../../protocol/errors.js";
import type { Chunk, Context } from "../../protocol/plugin/context.js";
import type { ModelReply, ModelRequest, ToolCall } from "../../protocol/plugin/model.js";
import { readAnswer } from "./answer.js";
import type { AgentConfig } from "./config.js";
import { assemble } from "./context.js";
import type { Memory } from "./memory.js";
import { missingReference } from "./reference.js";
import { runCalls, withUniqueIds } from "./tool-calls.js";
import type { Toolbox } from "./toolbox.js";
import type { Turn } from "./turn.js";

/** What a step needs besides the turn itself. */
export type StepContext = { ctx: Context<AgentConfig>; system: string; toolbox: Toolbox; memory: Memory | undefined };

/** Asks the model once and runs the tools that it calls. Gives the output once the turn is over. */
export async function takeStep(turn: Turn, stepContext: StepContext): Promise<{ output: unknown } | undefined> {
  const { ctx, toolbox } = stepContext;
  const { text, reasoning, metadata, toolCalls: requested } = await askWithinWindow(turn, stepContext);
  turn.steps++;
  const toolCalls = requested?.length ? withUniqueIds(requested, turn.steps) : undefined;
  turn.messages.push({ role: "assistant", content: text, reasoning, toolCalls, metadata });

  if (toolCalls) {
    // With no step left, the model could not read the results, so the tools are not run.
    const isHandoff = toolCalls.some(({ name }) => name === toolbox.handoff?.name);
    if (!isHandoff) requireStep(turn, ctx);
    for (const result of await runCalls(toolCalls, toolbox, turn, ctx)) turn.messages.push(result);
    if (turn.handoff) return { output: text };
    requireStep(turn, ctx);
    return undefined;
  }

  // The built-in model plugins never give an empty reply, but any plugin may be a model.
  const isEmpty = turn.steps > 1 && !text.trim();
  const answer = isEmpty ? { problem: "it is empty" } : await readAnswer(text, ctx);
  if ("output" in answer) {
    if (turn.repairAt !== undefined) turn.messages.splice(turn.repairAt, 2);
    if (ctx.config.output || ctx.config.parser || ctx.conversation !== undefined) return answer;
    const reference = await missingReference(text, turn.messages, ctx);
    if (reference && ctx.streaming) await ctx.write(reference);
    return { output: text + reference };
  }
  if (turn.repairAt !== undefined || turn.steps >= ctx.config.maxSteps) {
    throw new ConclaveError("INVALID_OUTPUT", `the model of "${ctx.name}" gave no usable answer: ${answer.problem}`);
  }
  turn.repairAt = turn.messages.length - 1;
  const content = `Your answer could not be used: ${answer.problem}\nReply with the corrected answer and nothing else.`;
  turn.messages.push({ role: "user", content });
  return undefined;
}

function requireStep(turn: Turn, { name, config }: Context<AgentConfig>): void {
  if (turn.steps < config.maxSteps) return;
  const message = `"${name}" had no answer after ${turn.steps} steps; raise its maxSteps`;
  throw new ConclaveError("BUDGET_EXCEEDED", message, { retryable: false });
}

/**
 * Asks the model, with fewer old turns each time that its context window overflows. A failed turn evicts no old turn,
 * so without this a conversation that overflowed once would always overflow.
 */
async function askWithinWindow(turn: Turn, stepContext: StepContext): Promise<ModelReply> {
  for (;;) {
    try {
      return await askModel(turn, stepContext);
    } catch (thrown) {
      const { code, retryable } = ConclaveError.from(thrown);
      if (code !== "TOO_LARGE" || retryable === false || !stepContext.memory?.shrink()) throw thrown;
      stepContext.ctx.log.warn("the model's context window is full, so older turns are left out; set memory.tokens");
    }
  }
}

async function askModel(turn: Turn, { ctx, system, toolbox, memory }: StepContext): Promise<ModelReply> {
  const { model, output, parser, temperature, maxTokens } = ctx.config;
  const messages = await assemble(system, turn, memory, ctx);
  const request: ModelRequest = { messages, temperature, maxTokens, counted: true };
  const specs = toolbox.specs(turn.opened);
  const tools = toolbox.handoff && turn.mayHandOff ? [...specs, toolbox.handoff] : specs;
  if (tools.length) request.tools = tools;
  // A provider's JSON mode gives only objects, and on many servers it shuts out tool calls.
  else if (output?.json.type === "object" && !parser) request.schema = output.json;

  // Text that may yet be refused or transformed is not the answer, so it is not streamed.
  const isStreamed = ctx.streaming && !output && !parser;
  let hasText = false;
  const relay = (chunk: Chunk) => {
    hasText ||= chunk.type === "text";
    return ctx.write(chunk);
  };
  ctx.addUsage({ steps: 1 });
  const reply = checkReply(await ctx.request(model, request, { decision: true, stream: isStreamed && relay }), model);
  if (isStreamed && !hasText && reply.text) await ctx.write(reply.text);
  return reply;
}

/** Checks the reply's shape, since any plugin may be used as a model. */
function checkReply(value: unknown, model: string): ModelReply {
  const reply = Object(value) as ModelReply;
  const { text, toolCalls } = reply;
  const isCall = (call: ToolCall | null) => typeof call?.name === "string" && typeof call.arguments === "string";
  const hasCalls = Array.isArray(toolCalls) && toolCalls.every(isCall);
  if (hasCalls ? typeof (text ?? "") !== "string" : toolCalls || typeof text !== "string") {
    const shape = "{ text, toolCalls?: [{ id, name, arguments }] }, where arguments is JSON text";
    throw new ConclaveError("INVALID_OUTPUT", `"${model}" is used as a model, so it must answer ${shape}`);
  }
  reply.text ??= "";
  return reply;
}
