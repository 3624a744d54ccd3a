import { attempt, retrySettings, StreamWatch } from "../../plugins/middleware/attempts.js";
import { reword } from "../../plugins/middleware/reword.js";
import { approvalFor } from "../../protocol/conditions/approval.js";
import { kindOf, type Reader } from "../../protocol/conditions/mapping.js";
import { ConclaveError, type ErrorCode, type ErrorData, isInterruption } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, RequestOptions } from "../../protocol/plugin/context.js";
import type { StageConfig } from "./config.js";
import { repeated, type Until } from "./repeat.js";
import type { PipelineState, Task } from "./state.js";

const DEFAULT_CONCURRENCY = 8;
const DEFAULT_RETRY = retrySettings.parse({});

/** Errors that are not retried, since another attempt would fail in the same way. */
const FINAL_CODES = new Set<ErrorCode>([
  "INVALID_CONFIG",
  "INVALID_INPUT",
  "NOT_FOUND",
  "PERMISSION_DENIED",
  "HOP_LIMIT",
  "TOO_LARGE",
  "REJECTED",
]);

/**
 * Runs one stage on the outputs of the stages that it needs. Resolves to undefined if the stage is skipped, and never
 * throws synchronously.
 */
export type StageRunner = (received: Json, run: PipelineState) => Promise<Json | undefined>;

type CompiledSettings = {
  when?: Reader<boolean>;
  /** A `when` that reads `item` or `index`, and so is evaluated for each item. */
  itemWhen?: Reader<boolean>;
  input?: Reader;
  list?: Reader;
  until?: Until;
  streams: boolean;
  hearsHistory: boolean;
};

export function compileStageRunner(id: string, config: StageConfig, parts: CompiledSettings): StageRunner {
  const { enabled = true, each, delay, repeat, concurrency = DEFAULT_CONCURRENCY } = config;
  if (!enabled) return async () => undefined;
  const once = each ? compileTask(config, parts, parts.itemWhen) : compileTask(config, parts, parts.when, delay);
  const task = repeat ? repeated(once, compileTask(config, { ...parts, input: undefined }), config, parts.until) : once;
  if (!each) return (received, run) => task(received, run, run, id);

  return async (received, run) => {
    if (parts.when && !parts.when(run)) return undefined;
    const items = parts.list ? parts.list(run) : received;
    if (items === null) return undefined;
    if (!Array.isArray(items)) throw new ConclaveError("INVALID_INPUT", `"each" needs a list, not ${kindOf(items)}`);
    if (delay) await run.ctx.sleep(delay, { step: id });
    const { input, outputs } = run;
    return forEach(items, concurrency, run, (item, index) =>
      task(item, run, { input, outputs, item, index }, `${id}[${index}]`),
    );
  };
}

function compileTask(config: StageConfig, parts: CompiledSettings, when?: Reader<boolean>, delay?: number): Task {
  const { agent, timeout, approval, details, onError = "fail" } = config;
  const retry = typeof config.retry === "number" ? { ...DEFAULT_RETRY, times: config.retry } : config.retry;
  const isWorthRetrying = ({ code, retryable }: ErrorData) =>
    retry?.on?.includes(code) ?? retryable ?? !FINAL_CODES.has(code);

  const call = (
    to: string,
    input: Json,
    ctx: Context,
    step: string,
    stream: RequestOptions["stream"],
    takesOver = false,
  ) => {
    const options = {
      step,
      timeout,
      approval: approvalFor(approval, input),
      stream,
      takesOver,
      history: parts.hearsHistory ? ctx.history : undefined,
    };
    return details ? withDetails(ctx, to, input, options) : ctx.request(to, input, options);
  };
  if (!when && !delay && !parts.input && !retry && onError === "fail") {
    return (received, run, _values, step) => call(agent, received, run.ctx, step, parts.streams);
  }

  return async (received, run, values, step) => {
    const { ctx } = run;
    const watch = new StreamWatch(ctx, parts.streams);
    let input: Json | undefined;
    try {
      if (when && !when(values)) return undefined;
      input = parts.input ? parts.input(values) : received;
      if (delay) await ctx.sleep(delay, { step });
      if (run.isOver) return undefined;
      const callAgent = () => call(agent, input as Json, ctx, step, watch.stream);
      if (!retry) return await callAgent();
      return await attempt(callAgent, retry, ctx, watch, isWorthRetrying, run);
    } catch (thrown) {
      const error = ConclaveError.from(thrown);
      if (onError === "fail" || isInterruption(error) || watch.hasSpoken || run.signal.aborted) throw error;
      if (onError === "skip") return void run.recover(step, error);
      // What a person has refused is not handed to another agent.
      if (input === undefined || error.code === "REJECTED") throw error;
      run.recover(step, error, onError.fallback);
      return call(onError.fallback, input, ctx, step, parts.streams, true);
    }
  };
}

async function withDetails(ctx: Context, to: string, input: Json, options: RequestOptions): Promise<Json> {
  const reply = await ctx.ask(to, input, options);
  if (!reply.ok) throw ConclaveError.from(reply.error);
  return { output: reply.output, details: reply.details };
}

/**
 * Runs a task for each item, and returns the outputs in order, with null for a skipped item. A paused item blocks no
 * other, so all approvals appear at once.
 */
async function forEach(
  items: Json[],
  concurrency: number,
  run: PipelineState,
  task: (item: Json, index: number) => Promise<Json | undefined>,
): Promise<Json[]> {
  const results: Json[] = items.map(() => null);
  let next = 0;
  let pause: ConclaveError | undefined;
  const lane = async () => {
    while (next < items.length && !run.isOver) {
      const index = next++;
      try {
        results[index] = (await task(items[index] as Json, index)) ?? null;
      } catch (thrown) {
        const error = ConclaveError.from(thrown);
        if (error.code === "PAUSED") pause ??= error;
        else {
          next = items.length;
          throw withOrigin(`item ${index}`, error);
        }
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(concurrency, items.length) }, lane));
  if (pause) throw pause;
  return results;
}

/** Prefixes an error's message with where it came from, and keeps its code. */
export function withOrigin(origin: string, error: ConclaveError): ConclaveError {
  return isInterruption(error) ? error : reword(error, `${origin}: ${error.message}`);
}
