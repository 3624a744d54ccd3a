import { isDeepStrictEqual } from "node:util";
import { STORE } from "../../../config/plan.js";
import type { ErrorData } from "../../../protocol/errors.js";
import { isJsonObject, type Json, parseJson } from "../../../protocol/json.js";
import type { Effect } from "../../../protocol/plugin/context.js";
import type { ToolCall } from "../../../protocol/plugin/model.js";
import type { Store } from "../../../protocol/plugin/store.js";
import type { Step } from "../../../protocol/wire/step.js";
import { parentKey, ROOT_KEY } from "../../dispatch/journal/keys.js";
import { calleeOf, effectOf } from "../../dispatch/journal/steps.js";
import type { Registry } from "../../lifecycle/registry.js";
import { cancelledIn, type OpenCall } from "../open-calls.js";
import { type RunRecord, readAll, waitsOf } from "../records.js";
import { readOutcomes } from "../values/run-values.js";
import type { StoredWait } from "../waits/ledger.js";

export type Plugins = Pick<Registry, "slots" | "coordinatorOf">;

/** A step, or a call that was cancelled. */
type Ended = OpenCall & Partial<Step>;

const UNKNOWN: ErrorData = { code: "UNAVAILABLE", message: "the run stopped before this call's end was recorded" };

/** The effects of a run that stopped short, as far as its record shows them, oldest first. */
export async function readEffects(store: Store, record: RunRecord, plugins: Plugins): Promise<Effect[]> {
  // Prompts and memories hold the whole conversation, and are not needed here.
  const needs = ({ isEffect, path }: Step) => (isEffect ? "all" : path.at(-1) === STORE ? "nothing" : "output");
  const [outcomes, cancelled, waits] = await Promise.all([
    readOutcomes(store, record.id, needs),
    readAll<OpenCall>(store, cancelledIn(record.id)),
    readAll<StoredWait>(store, waitsOf(record.id)),
  ]);
  const ended: Ended[] = [...cancelled, ...outcomes.map(({ step }) => step)].sort((a, b) => a.startedAt - b.startedAt);

  // A call is told once, by its success if it had one. A step below the same plugin is its answer to its middleware.
  const made = new Map<string, Effect>();
  const hops = new Map(ended.map(({ key, path }) => [key, path.length]));
  for (const call of ended) {
    const key = hops.get(parentKey(call.key)) === call.path.length ? parentKey(call.key) : call.key;
    const effect = call.isEffect ? effectOf({ step: call as Step }) : call.effect;
    if (effect && !("output" in (made.get(key) ?? {}))) made.set(key, effect);
  }
  const isOver = (key: string) => {
    const end = key === ROOT_KEY ? record.result : ended.findLast((call) => call.key === key);
    const error = end && "error" in end ? end.error : undefined;
    // An agent that has run out of steps does not make the calls that its model last asked for.
    return Boolean(end) && (!error || error.code === "BUDGET_EXCEEDED");
  };
  const lost = lastAnswers(ended)
    .filter(({ key }) => !isOver(parentKey(key)))
    .flatMap((reply) => unrecordedCalls(reply, ended, waits, plugins));
  return [...made.values(), ...lost];
}

/** Each caller's last call to each callee, of which a model's may have asked for tools. */
function lastAnswers(ended: Ended[]): Ended[] {
  return [...new Map(ended.map((call) => [`${parentKey(call.key)} ${call.path.at(-1)}`, call])).values()];
}

/** A call is recorded at its end, so a kill leaves only the model's request for it. */
function unrecordedCalls(reply: Ended, ended: Ended[], waits: StoredWait[], plugins: Plugins): Effect[] {
  const asked = isJsonObject(reply.output) && !reply.isEffect ? reply.output.toolCalls : undefined;
  if (!Array.isArray(asked)) return [];
  const caller = parentKey(reply.key);
  const since = ended.filter(({ key, startedAt }) => parentKey(key) === caller && startedAt > reply.startedAt);
  const unapproved = waits.flatMap((wait) =>
    wait.kind === "approval" && !wait.usedAt && !since.some(({ key }) => key === wait.call?.key) ? [wait] : [],
  );
  const known = [
    ...since.map((call) => ({ name: calleeOf(call), input: call.input ?? call.effect?.input })),
    ...unapproved.map(({ plugin, tool, input }) => ({ name: calleeOf({ path: [plugin], tool }), input })),
  ];
  const requested = (asked as Partial<ToolCall>[]).flatMap((call) => {
    const [plugin, input] = [effectfulPlugin(String(call?.name), plugins), inputOf(String(call?.arguments))];
    return plugin === undefined || input === undefined ? [] : [{ plugin, input, error: UNKNOWN }];
  });
  return requested.filter(({ plugin, input }) => {
    const made = known.filter(({ name }) => aliasOf(name) === aliasOf(plugin));
    // An approver or a mask may have changed an input, so inputs are compared only if some call is missing.
    if (made.length >= requested.filter((each) => each.plugin === plugin).length) return false;
    return !made.some((each) => [each.input, { input: each.input }].some((args) => isDeepStrictEqual(args, input)));
  });
}

/** A model knows `<plugin>.<tool>` as `<plugin>_<tool>`. */
const aliasOf = (name: string): string => name.replaceAll(".", "_");

function effectfulPlugin(alias: string, plugins: Plugins): string | undefined {
  const [plugin] = [...plugins.slots.keys()]
    .filter((name) => `${aliasOf(alias)}_`.startsWith(`${aliasOf(name)}_`))
    .sort((a, b) => b.length - a.length);
  if (plugin === undefined || plugins.coordinatorOf(plugin) || plugins.slots.get(plugin)?.isIdempotent)
    return undefined;
  return alias.length > plugin.length ? `${plugin}.${alias.slice(plugin.length + 1)}` : plugin;
}

/** Undefined for arguments that no tool was called with. */
function inputOf(text: string): Json | undefined {
  try {
    return parseJson(text.trim() || "{}");
  } catch {
    return undefined;
  }
}
