import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { STORE } from "../../../config/plan.js";
import type { Call } from "../../../protocol/call/call.js";
import { pathOf } from "../../../protocol/call/lineage.js";
import { hadEffects, tookEffect } from "../../../protocol/call/replies.js";
import { canonicalJson, type Json } from "../../../protocol/json.js";
import type { Effect } from "../../../protocol/plugin/context.js";
import type { JournalMode, Outcome, Step } from "../../../protocol/wire/step.js";
import { type Mask, maskState } from "../../runs/mask.js";
import { digest } from "./keys.js";

const rounded = (ms: number): number => Math.round(ms * 100) / 100;

/** The record of a call that has settled. `input` is its payload as JSON text, taken before the callee could change it. */
export function outcomeOf(call: Call, key: string, input: string, mode: JournalMode): Outcome {
  const { error } = call;
  const { startedAt } = call.clock;
  const isEffect = tookEffect(call) || error?.code === "REJECTED";
  const step: Step = {
    key,
    path: pathOf(call),
    label: labelOf(call),
    tool: toolOf(call),
    startedAt: rounded(startedAt),
    duration: rounded((call.endedAt as number) - startedAt),
    // Only a trace and a fallback read the input.
    input: isEffect || mode !== "memory" ? JSON.parse(input) : null,
    output: error ? undefined : call.output,
    error: error?.toJSON(),
    isEffect: isEffect || undefined,
    isRepeatable: !hadEffects(call) || undefined,
    isUnwrapped: isUnwrapped(call) || undefined,
    details: call.details,
    spent: call.spent,
    state: call.written,
    // A copy that adds a field is several times slower, so those that the record sets are named here.
    decisions: undefined,
    attempt: undefined,
  };
  return { id: error ? `${key} ${randomUUID()}` : key, step };
}

/** The same outcome with its own copy of all that a caller could change. */
export function detach({ id, step }: Outcome): Outcome {
  const { output, details, spent, state } = step;
  const hasParts = (typeof output === "object" && output !== null) || details || spent || state;
  if (!hasParts) return { id, step };
  return { id, step: { ...step, ...JSON.parse(JSON.stringify({ output, details, spent, state })) } };
}

/** Settles a call as an earlier one ended. */
export function answer(call: Call, outcome: Outcome): void {
  const { step } = detach(outcome);
  call.setDetails(step.details);
  if (!step.isRepeatable) call.noteEffectBelow();
  if (step.state) call.keep(step.state);
  if (step.spent && outcome.isStored) call.spend(step.spent);
  outcome.isStored = undefined;
  if (step.error) call.reject(step.error);
  else call.resolve(step.output ?? null);
}

/** The fields that the store keeps in place of a step's own. An answer that has passed middleware needs no mask. */
export async function maskedFields({ step, isInner }: Outcome, mask: Mask): Promise<Partial<Step>> {
  const fields: Partial<Step> = { input: await mask(step.input) };
  if (step.isEffect && !isDeepStrictEqual(fields.input, step.input)) {
    fields.inputDigest = step.inputDigest ?? digestOf(step.input);
  }
  if (step.state) fields.state = await maskState(step.state, mask);
  if (!isInner && !step.isUnwrapped) return fields;
  const error = step.error && { ...step.error, message: await mask(step.error.message) };
  return { ...fields, error, output: await mask(step.output), details: await mask(step.details) };
}

/** The store's answers are left out: it holds their text already, and a plugin may write them back. */
function isUnwrapped({ to, request: { operation } }: Call): boolean {
  return operation !== undefined && operation.kind !== "tool" && to !== STORE;
}

export const digestOf = (input: Json): string => digest(canonicalJson(input));

/** An edited call had two inputs: the one that was asked for, and the approver's. */
export function hadInput({ input, inputDigest, askedDigest }: Step, payload: Json): boolean {
  if (isDeepStrictEqual(input, payload)) return true;
  return (inputDigest ?? askedDigest) !== undefined && [inputDigest, askedDigest].includes(digestOf(payload));
}

export function isSameCall(step: Step, call: Call, payload: Json): boolean {
  return step.path.at(-1) === call.to && step.tool === toolOf(call) && hadInput(step, payload);
}

export function labelOf({ request: { step, operation } }: Call): string | undefined {
  return operation?.kind === "service" ? operation.method : (operation?.name ?? step);
}

export function toolOf({ request: { operation } }: Call): string | undefined {
  return operation?.kind === "tool" ? operation.name : undefined;
}

export function calleeOf({ path, tool }: Pick<Step, "path" | "tool">): string {
  return `${path.at(-1)}${tool === undefined ? "" : `.${tool}`}`;
}

export function effectOf({ step }: Pick<Outcome, "step">): Effect {
  const [plugin, { input, output, error }] = [calleeOf(step), step];
  return error ? { plugin, input, error } : { plugin, input, output: output ?? null };
}

/** A settled call as an effect, with its own copy of its input and output. */
export function asEffect(call: Call, input = inputText(call)): Effect {
  return effectOf(detach(outcomeOf(call, "", input, "new")));
}

/** An input that is not JSON has failed its call already, and must not throw here too. */
export function inputText({ request }: Call): string {
  try {
    return JSON.stringify(request.input) ?? "null";
  } catch {
    return "null";
  }
}
