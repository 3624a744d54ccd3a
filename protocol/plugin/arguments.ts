// The checks of what a plugin passes to `ctx`. The host's `ctx` and a worker's both call them, so an odd argument has
// the same result in every placement. They run beside the plugin's code, so they use no zod and no Node API.
// An optional value that is null counts as absent.

import { ConclaveError, dataWithCause } from "../errors.js";
import { copyJson, isJsonObject, type JsonObject } from "../json.js";
import type { Chunk, NextOptions, Reply, RequestOptions, Spend, Utterance } from "./context.js";
import { CORE_EVENTS } from "./events.js";
import { isPart } from "./parts.js";
import { checkApproval } from "./wait-requests.js";

export type CallOptions = RequestOptions & NextOptions;

/** Node would run a timer with a longer period every millisecond. */
const LONGEST_PERIOD = 2 ** 31 - 1;

function refuse(what: string, expected: string): never {
  throw new ConclaveError("INVALID_INPUT", `${what} must be ${expected}`);
}

export function checkName(name: unknown, of: "a plugin" | "a service" | "an event"): string {
  return typeof name === "string" ? name : refuse(`the name of ${of}`, "a string");
}

/** A key of the run's state, or the name of a step or a decision. An index or a numeric id will do. */
export function checkKey(key: unknown, what: string): string {
  return typeof key === "string" || Number.isFinite(key) ? String(key) : refuse(what, "a string");
}

export function checkFunction<T>(value: T, what: string): T {
  return typeof value === "function" ? value : refuse(what, "a function");
}

/** The options of `request`, `ask` and `next`, without any field that they do not have. */
export function checkOptions(options: CallOptions | undefined): CallOptions | undefined {
  if (options == null) return undefined;
  if (typeof options !== "object") refuse("the options", "an object");
  const { timeout, signal, stream, step, history, details } = options;
  if (timeout != null && !(typeof timeout === "number" && timeout >= 0)) refuse("timeout", "a number of milliseconds");
  if (signal != null && typeof signal.addEventListener !== "function") refuse("signal", "an AbortSignal");
  if (stream != null && typeof stream !== "boolean" && typeof stream !== "function") {
    refuse("stream", "true, false or a function");
  }
  return {
    timeout: timeout === Infinity ? undefined : (timeout ?? undefined),
    signal: signal ?? undefined,
    stream: stream ?? undefined,
    step: step == null ? undefined : checkKey(step, "step"),
    history: history == null ? undefined : checkHistory(history),
    details: details == null ? undefined : checkFunction(details, "details"),
    approval: checkApproval(options.approval),
    decision: checkFlag(options.decision, "decision"),
    takesOver: checkFlag(options.takesOver, "takesOver"),
  };
}

function checkFlag(flag: unknown, what: string): true | undefined {
  if (flag != null && typeof flag !== "boolean") refuse(what, "true or false");
  return flag === true || undefined;
}

function checkHistory(history: Utterance[]): Utterance[] {
  const expected = 'a list of { role: "user" or "assistant", content: a string }';
  if (!Array.isArray(history)) refuse("history", expected);
  return Array.from(history, (utterance) => {
    const { role, content, parts } = Object(utterance) as Utterance;
    const isValid = (role === "user" || role === "assistant") && typeof content === "string";
    if (!isValid) refuse("history", expected);
    if (parts == null) return { role, content };
    const areParts = Array.isArray(parts) && parts.every(isPart);
    return areParts ? { role, content, parts } : refuse("the parts in history", "a list of text, image and file parts");
  });
}

/** What `ask`, which never throws, gives for a call that could not be made. */
export function refusedReply(error: unknown): Reply<never> {
  const usage = { inputTokens: 0, outputTokens: 0 };
  return { ok: false, error: dataWithCause(ConclaveError.from(error)), details: {}, usage };
}

export function checkChunk(chunk: unknown, limit: number): Chunk {
  const copy = copyJson(typeof chunk === "string" ? { type: "text", text: chunk } : chunk, "INVALID_OUTPUT", limit);
  if (isJsonObject(copy) && typeof copy.type === "string") return copy as Chunk;
  throw new ConclaveError("INVALID_OUTPUT", "a chunk is a string, or an object with a type");
}

/** A call's details after `setDetails(added)`. A field that is set to undefined is removed. */
export function mergeDetails(details: JsonObject | undefined, added: object, limit: number): JsonObject {
  const isPlain = added?.constructor === Object;
  if (!isPlain && added != null && Object.prototype.toString.call(added) !== "[object Object]") {
    throw new ConclaveError("INVALID_OUTPUT", "details must be an object");
  }
  return copyJson(isPlain && !details ? added : { ...details, ...added }, "INVALID_OUTPUT", limit) as JsonObject;
}

export function checkSpend(spend: Spend): Spend {
  const { inputTokens, outputTokens, cost, steps } = isJsonObject(spend) ? spend : ({ cost: Number.NaN } as Spend);
  return {
    inputTokens: checkAmount(inputTokens),
    outputTokens: checkAmount(outputTokens),
    cost: checkAmount(cost),
    steps: checkAmount(steps),
  };
}

function checkAmount(amount: number | undefined): number | undefined {
  if (amount == null) return undefined;
  // A negative amount would buy back a budget.
  if (Number.isFinite(amount) && amount >= 0) return amount;
  throw new ConclaveError("INVALID_OUTPUT", "usage must be numbers that are not negative");
}

export function checkEmit(event: string): string {
  if (!CORE_EVENTS.has(checkName(event, "an event"))) return event;
  throw new ConclaveError("PERMISSION_DENIED", `only the core can emit "${event}"`);
}

/** Checks the arguments of `on`, and gives the priority if there is one. */
export function checkSubscription(
  event: string,
  handler: unknown,
  options?: { priority?: number },
): number | undefined {
  checkName(event, "an event");
  checkFunction(handler, "an event's handler");
  const priority = options?.priority ?? undefined;
  return priority === undefined || Number.isFinite(priority) ? priority : refuse("priority", "a finite number");
}

export function checkService(name: string, service: unknown): void {
  checkName(name, "a service");
  if (Object(service) !== service) refuse("a service", "an object or a function");
}

export function checkTimer(ms: number, task: unknown): void {
  const isValid = typeof ms === "number" && ms >= 0 && ms <= LONGEST_PERIOD;
  if (!isValid) refuse("a timer's period", `a number of milliseconds, up to ${LONGEST_PERIOD}`);
  checkFunction(task, "a timer's task");
}

/** Checks the arguments of `decide`, and gives the decision's name. */
export function checkDecision(name: string, choose: unknown): string {
  checkFunction(choose, "the second argument of decide");
  return checkKey(name, "the name of a decision");
}
