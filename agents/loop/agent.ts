import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { Recalled } from "../../protocol/plugin/model.js";
import { checkParts, contentOf } from "../../protocol/plugin/parts.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { findOrigin, type Origin, takesHandoffs } from "./callers.js";
import { type AgentConfig, agentConfig } from "./config.js";
import { systemText } from "./context.js";
import { reportCalls } from "./handoff.js";
import { Memory } from "./memory.js";
import { type StepContext, takeStep } from "./step.js";
import { Toolbox } from "./toolbox.js";
import type { Turn } from "./turn.js";

type AgentState = { system: string; toolbox?: Toolbox };
type AgentContext = Context<AgentConfig, AgentState>;

export default definePlugin({
  name: "agent",
  coordinator: { converses: true, usesStore: true },
  config: agentConfig,
  defaults: { timeout: Number.POSITIVE_INFINITY },
  setup: ({ config }): AgentState => ({ system: systemText(config) }),
  execute(input: Json, ctx) {
    if (!isOperation(input)) return run(input, ctx);
    if (!ctx.conversation) throw new ConclaveError("INVALID_INPUT", `"${input.$op}" needs a conversation`);
    return input.$op === "step" ? step(input.input, ctx) : reset(ctx);
  },
});

/** Only the exact shapes of `step` and `reset` are operations. Any other object with a `$op` key is the user's data. */
function isOperation(input: Json): input is JsonObject & { $op: "step" | "reset" } {
  if (!isJsonObject(input) || (input.$op !== "step" && input.$op !== "reset")) return false;
  return Object.keys(input).every((key) => key === "$op" || (key === "input" && input.$op === "step"));
}

async function run(input: Json, ctx: AgentContext): Promise<unknown> {
  const stepContext = await prepare(ctx, ctx.config.memory.turns !== 0);
  const turn = await begin(input, ctx);
  for (;;) {
    const end = await takeStep(turn, stepContext);
    if (end) return await finish(turn, end.output, stepContext);
  }
}

/**
 * Takes one step. An input begins a new turn; without one, the pending turn continues. The turn is kept in the store,
 * so that a caller cannot alter it.
 */
async function step(input: Json | undefined, ctx: AgentContext): Promise<unknown> {
  const stepContext = await prepare(ctx, true);
  const turn = input === undefined ? stepContext.memory?.pending : await begin(input, ctx);
  if (!turn) throw new ConclaveError("INVALID_INPUT", `"${ctx.name}" has no turn under way; give "step" an input`);
  const known = turn.messages.length;
  const end = await takeStep(turn, stepContext);
  if (end) return { done: true, output: await finish(turn, end.output, stepContext) };
  await stepContext.memory?.suspend(turn);
  return { done: false, messages: turn.messages.slice(known) };
}

async function reset(ctx: AgentContext): Promise<null> {
  await new Memory(ctx, await findOrigin(ctx)).reset();
  return null;
}

type TurnContext = StepContext & Pick<Origin, "delegators">;

async function prepare(ctx: AgentContext, isStored: boolean): Promise<TurnContext> {
  const { self, config } = ctx;
  const toolbox = await Toolbox.load(ctx, self.toolbox);
  self.toolbox = toolbox;
  const hasRecord = isStored && Boolean(ctx.conversation);
  const origin = hasRecord || config.recall ? await findOrigin(ctx) : { delegators: [], isOneOfMany: false };
  const memory = hasRecord || ctx.history ? new Memory(ctx, origin) : undefined;
  if (hasRecord) await memory?.load();
  return { ctx, system: self.system, toolbox, memory, delegators: origin.delegators };
}

async function begin(input: Json, ctx: AgentContext): Promise<Turn> {
  const said = contentOf(input);
  const text = said.content;
  checkParts(said.parts ?? []);
  const { recall, handoffs } = ctx.config;
  const inspection = ctx.caller || ctx.conversation ? await ctx.inspect() : undefined;
  const { chain = [], effects = [], pending, unfinished, withStaff } = inspection ?? {};
  const mayHandOff = handoffs.length > 0 && takesHandoffs(ctx.caller, chain);
  const turn: Turn = { messages: [{ role: "user", ...said }], steps: 0, opened: [], mayHandOff };
  if (effects.length) turn.effects = effects;
  if (pending) turn.pending = pending;
  if (unfinished) turn.unfinished = unfinished;
  if (withStaff) turn.withStaff = withStaff;
  if (recall) turn.memories = (await ctx.request<{ memories: Recalled[] }>(recall, { op: "search", text })).memories;
  return turn;
}

async function finish(
  turn: Turn,
  output: unknown,
  { ctx, memory, toolbox, delegators }: TurnContext,
): Promise<unknown> {
  const { messages, handoff, sources } = turn;
  if (sources) ctx.setDetails({ sources });
  if (handoff) {
    // After a handoff, the agent that answers stores the turn.
    if (memory?.pending) await memory.suspend(undefined);
    ctx.setDetails({ handoff: { ...handoff, context: reportCalls(messages, toolbox) } });
    return output;
  }
  const { recall } = ctx.config;
  if (recall) {
    const speaker = delegators.length ? `Task from ${delegators.at(-1)}` : "User";
    const text = `${speaker}: ${messages[0]?.content}\nAssistant: ${messages.at(-1)?.content}`;
    const reply = await ctx.ask(recall, { op: "remember", text });
    if (!reply.ok) {
      if (isInterruption(reply.error) || ctx.signal.aborted) throw ConclaveError.from(reply.error);
      // The tools have had their effects, so a failure would lose the answer and invite a second run.
      ctx.log.warn(`"${recall}" could not remember this turn: ${reply.error.message}`);
      ctx.setDetails({ unremembered: reply.error });
    }
  }
  await memory?.append(messages);
  return output;
}
