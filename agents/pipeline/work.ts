import { attempt, retrySettings, StreamWatch } from "../../plugins/middleware/attempts.js";
import { reword } from "../../plugins/middleware/reword.js";
import { approvalFor } from "../../protocol/conditions/approval.js";
import { kindOf, type PathValues, type Reader } from "../../protocol/conditions/mapping.js";
import { ConclaveError, type ErrorCode, type ErrorData, isInterruption } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, RequestOptions } from "../../protocol/plugin/context.js";
import type { StageConfig } from "./config.js";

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

/** One run of the pipeline, as its stages see it. */
export interface PipelineState extends PathValues {
  readonly ctx: Context;
  /** True once the run has failed, after which no stage may start. */
  readonly isOver: boolean;
  /** Aborts when the run fails or is stopped. */
  readonly signal: AbortSignal;
  /** Records a failure that the pipeline tolerates. */
  recover(step: string, error: ErrorData, fallback?: string): void;
}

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
  streams: boolean;
  hearsHistory: boolean;
};

/** One call of a stage's agent: for the whole stage, or for one item of an `each`. */
type Task = (received: Json, run: PipelineState, values: PathValues, step: string) => Promise<Json | undefined>;

export function compileStageRunner(id: string, config: StageConfig, parts: CompiledSettings): StageRunner {
  const { enabled = true, each, concurrency = DEFAULT_CONCURRENCY } = config;
  if (!enabled) return async () => undefined;
  const task = compileTask(config, parts, each ? parts.itemWhen : parts.when);
  if (!each) return (received, run) => task(received, run, run, id);

  return async (received, run) => {
    if (parts.when && !parts.when(run)) return undefined;
    const items = parts.list ? parts.list(run) : received;
    if (items === null) return undefined;
    if (!Array.isArray(items)) throw new ConclaveError("INVALID_INPUT", `"each" needs a list, not ${kindOf(items)}`);
    const { input, outputs } = run;
    return forEach(items, concurrency, run, (item, index) =>
      task(item, run, { input, outputs, item, index }, `${id}[${index}]`),
    );
  };
}

function compileTask(config: StageConfig, parts: CompiledSettings, when: Reader<boolean> | undefined): Task {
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
  if (!when && !parts.input && !retry && onError === "fail") {
    return (received, run, _values, step) => call(agent, received, run.ctx, step, parts.streams);
  }

  return async (received, run, values, step) => {
    const { ctx } = run;
    const watch = new StreamWatch(ctx, parts.streams);
    let input: Json | undefined;
    try {
      if (when && !when(values)) return undefined;
      input = parts.input ? parts.input(values) : received;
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
