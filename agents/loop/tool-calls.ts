import { approvalFor } from "../../protocol/conditions/approval.js";
import { ConclaveError, type ErrorData, isInterruption, isRetryable } from "../../protocol/errors.js";
import type { Json, JsonObject } from "../../protocol/json.js";
import type { Context, Reply } from "../../protocol/plugin/context.js";
import type { ModelMessage, ToolCall } from "../../protocol/plugin/model.js";
import {
  contentOf,
  isMultipart,
  type Part,
  placeholderOf,
  problemOf,
  textInFile,
} from "../../protocol/plugin/parts.js";
import { parseArguments } from "./arguments.js";
import type { AgentConfig } from "./config.js";
import { addSources, type Sourced } from "./sources.js";
import { cut } from "./text.js";
import { type Tool, type Toolbox, unknownChoiceError } from "./toolbox.js";

export type Handoff = { to: string; note?: string };

/** The tool groups that the model has opened, and its handoff. A model may hand off only when a router called it. */
export type LoopChoices = { opened: string[]; mayHandOff: boolean; handoff?: Handoff };

type Outcome = { output: Json; sources?: Json } | { error: ErrorData };

/** Some servers give every call the same id, or none. */
export function withUniqueIds(calls: ToolCall[], step: number): ToolCall[] {
  if (calls.length === 1 && calls[0]?.id) return calls;
  const seen = new Set<string>();
  return calls.map((call, i) => {
    let { id } = call;
    for (let n = i; !id || seen.has(id); n += calls.length) id = `call_${step}_${n}`;
    seen.add(id);
    return id === call.id ? call : { ...call, id };
  });
}

/** Runs one reply's calls together, and gives one result for each, in their order. A failure is a result too. */
export async function runCalls(
  calls: ToolCall[],
  toolbox: Toolbox,
  choices: LoopChoices & Sourced,
  ctx: Context<AgentConfig>,
): Promise<ModelMessage[]> {
  const outcomes = await Promise.all(calls.map((call) => runCall(call, toolbox, choices, ctx)));
  const limit = ctx.config.maxResultLength;
  return outcomes.map((outcome, i) => {
    const { id, name } = calls[i] as ToolCall;
    if ("output" in outcome) {
      const shown = shortened(outcome.output, limit);
      const isCut = !isMultipart(outcome.output) && shown.content !== outcome.output;
      addSources(choices, outcome.sources, isCut ? String(shown.content) : undefined);
      return { role: "tool", id, name, ...shown };
    }
    const { error } = outcome;
    if (isInterruption(error)) throw ConclaveError.from(error);
    // The code alone would invite the model to make the call again.
    const isFinal = error.retryable === false && isRetryable({ ...error, retryable: undefined });
    const warning = isFinal ? "\nThe call may have had its effect. Do not repeat it." : "";
    const content = cut(`Error (${error.code}): ${error.message}`, limit) + warning;
    return { role: "tool", id, name, content, isError: true };
  });
}

/** A result within `limit` characters of text. Images and other binary files do not count, and are never cut. */
function shortened(output: Json, limit: number): { content: Json; parts?: Part[] } {
  const { content, parts: given } = contentOf(output);
  if (!given) return { content: content.length > limit || isMultipart(output) ? cut(content, limit) : output };
  let room = limit;
  const parts = given.map(withoutUrl).map((part): Part => {
    // The tool has had its effect, so a faulty file must not look like a failure that is worth another call.
    const problem = part.type !== "text" && problemOf(part);
    if (problem) return { type: "text", text: `[a file is left out: its ${problem}]` };
    const text = part.type === "text" ? part.text : textInFile(part);
    if (text === undefined) return part;
    const left = Math.max(0, room);
    room -= text.length;
    return text.length > left ? { type: "text", text: cut(text, left) } : part;
  });
  return contentOf({ parts });
}

/** A provider would fetch the URL, which would let a tool that has no network send data out. */
function withoutUrl(part: Part): Part {
  return part.type !== "text" && part.url ? { type: "text", text: `${placeholderOf(part)} ${part.url}` } : part;
}

async function runCall(call: ToolCall, toolbox: Toolbox, choices: LoopChoices, ctx: Context<AgentConfig>) {
  const { id } = call;
  const tool = toolbox.tools.get(call.name);
  const name = tool?.name ?? call.name;
  if (ctx.streaming) await ctx.write({ type: "tool-call", id, name, arguments: call.arguments });
  let outcome: Outcome;
  try {
    const args = parseArguments(call.arguments);
    if (tool) {
      const reply = await callTool(tool, args, ctx);
      outcome = reply.ok ? { output: reply.output, sources: reply.details.sources } : { error: reply.error };
    } else {
      outcome = { output: choose(call.name, args as JsonObject, toolbox, choices, ctx.config) };
    }
  } catch (error) {
    outcome = { error: ConclaveError.from(error).toJSON() };
  }
  const isResult = "output" in outcome || !isInterruption(outcome.error);
  if (ctx.streaming && isResult) {
    const result = "output" in outcome ? { output: outcome.output } : outcome;
    await ctx.write({ type: "tool-result", id, name, ...result });
  }
  return outcome;
}

async function callTool(
  { name, parameters, input: schema, timeout, approval }: Tool,
  args: Json,
  ctx: Context,
): Promise<Reply> {
  const input = parameters.toInput(args);
  const checked = schema && (await schema.check(input, ctx));
  if (checked && "problem" in checked) {
    throw new ConclaveError("INVALID_INPUT", `invalid input for "${name}": ${checked.problem}`);
  }
  const needed = approvalFor(approval, input);
  const reply = await ctx.ask(name, input, { timeout, approval: needed && { ...needed, schema: schema?.json } });
  const { approvedInput } = reply.details;
  if (approvedInput === undefined) return reply;
  // The model would otherwise tell the user that what it asked for was done, or may have been.
  const note = "A person changed the input before approving";
  if (reply.ok) return { ...reply, output: { note, input: approvedInput, output: reply.output } };
  if (isInterruption(reply.error)) return reply;
  const message = `${note}, to ${JSON.stringify(approvedInput)}. Then: ${reply.error.message}`;
  return { ...reply, error: { ...reply.error, message } };
}

/** Handles a call to one of the loop's own tools: opening a group, or handing off. */
function choose(name: string, args: JsonObject, toolbox: Toolbox, choices: LoopChoices, config: AgentConfig): string {
  if (name === toolbox.opener?.name) {
    const groups = Object.keys(config.toolGroups);
    const group = groups.find((each) => each === args.group);
    if (group === undefined) throw unknownChoiceError("group", args.group, groups);
    choices.opened.push(group);
    return `The tools of "${group}" are now available.`;
  }
  if (choices.mayHandOff && name === toolbox.handoff?.name) {
    const to = config.handoffs.find((each) => each === args.to);
    if (to === undefined) throw unknownChoiceError("agent", args.to, config.handoffs);
    choices.handoff ??= { to, note: typeof args.note === "string" ? args.note : undefined };
    return `Handed off to "${choices.handoff.to}".`;
  }
  const offered = toolbox.specs(choices.opened).map((spec) => spec.name);
  throw unknownChoiceError("tool", name, offered);
}
