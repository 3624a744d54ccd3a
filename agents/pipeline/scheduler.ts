import { ConclaveError, type ErrorData } from "../../protocol/errors.js";
import type { Json, JsonObject } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { Stage, StageGraph } from "./graph.js";
import type { PipelineState } from "./state.js";
import { withOrigin } from "./work.js";

/** `details` lists at most this many tolerated failures, and as many repeats. It counts all that went wrong. */
const MAX_LISTED = 100;

/** Runs a graph once. A stage starts when the last stage that it waits for ends, so each starts exactly once. */
export class Scheduler implements PipelineState {
  readonly outputs: Json[];
  isOver = false;
  private readonly waiting: number[];
  private running = 0;
  private pause: ConclaveError | undefined;
  /** The input of each skipped stage, which is passed on in place of its output. */
  private skipped: Map<Stage, Json> | undefined;
  private recovered: JsonObject[] | undefined;
  private failures = 0;
  private repeats: JsonObject[] | undefined;
  private reachedMax = 0;
  private stop: AbortController | undefined;

  constructor(
    private readonly graph: StageGraph,
    readonly input: Json,
    readonly ctx: Context,
    private readonly resolve: (output: Json) => void,
    private readonly reject: (error: ConclaveError) => void,
  ) {
    this.waiting = graph.waitCounts.slice();
    this.outputs = new Array(graph.stages.length);
  }

  /** The signal is created on first use, as only a failure needs it. */
  get signal(): AbortSignal {
    if (!this.stop) {
      this.stop = new AbortController();
      if (this.isOver) this.stop.abort();
      this.ctx.onAbort((reason) => this.stop?.abort(reason));
    }
    return this.stop.signal;
  }

  begin(): void {
    for (const stage of this.graph.roots) this.start(stage);
  }

  recover(step: string, { code, message }: ErrorData, fallback?: string): void {
    if (++this.failures > MAX_LISTED) return;
    this.ctx.log.warn({ step, code, fallback }, `${fallback ? "falling back" : "skipping"} after: ${message}`);
    this.recovered ??= [];
    this.recovered.push({ step, error: { code, message }, ...(fallback && { fallback }) });
  }

  noteRepeat(step: string, passes: number, reachedMax: boolean): void {
    this.repeats ??= [];
    if (this.repeats.length < MAX_LISTED) this.repeats.push({ step, passes, reachedMax });
    if (reachedMax && ++this.reachedMax <= MAX_LISTED)
      this.ctx.log.warn({ step }, `"until" did not hold after ${passes} passes (max); going on with the last output`);
  }

  private start(stage: Stage): void {
    const received = this.inputOf(stage);
    this.running++;
    stage.work(received, this).then(
      (output) => this.finish(stage, output, received),
      (error) => this.fail(stage, ConclaveError.from(error)),
    );
  }

  private inputOf({ needs }: Stage): Json {
    if (needs.length === 1) return this.handedOnBy(needs[0] as Stage);
    if (needs.length === 0) return this.input;
    return Object.fromEntries(needs.map(({ id, position }) => [id, this.outputs[position] as Json]));
  }

  private handedOnBy(stage: Stage): Json {
    return this.outputs[stage.position] ?? this.skipped?.get(stage) ?? null;
  }

  private finish(stage: Stage, output: Json | undefined, received: Json): void {
    if (this.isOver) return;
    this.outputs[stage.position] = output ?? null;
    if (output === undefined) {
      this.skipped ??= new Map();
      this.skipped.set(stage, received);
    }
    for (const next of stage.dependents) if (--(this.waiting[next.position] as number) === 0) this.start(next);
    if (--this.running === 0) this.end();
  }

  /** A pause holds up only the stages behind it. On any other error the core cancels the stages under way. */
  private fail(stage: Stage, error: ConclaveError): void {
    if (this.isOver) return;
    if (error.code !== "PAUSED") this.end(withOrigin(`stage "${stage.id}"`, error));
    else {
      this.pause ??= error;
      if (--this.running === 0) this.end();
    }
  }

  private end(error = this.pause): void {
    const { ctx, skipped, recovered, failures, repeats, reachedMax } = this;
    const { stages, output } = this.graph;
    this.isOver = true;
    this.stop?.abort(error);
    try {
      if (skipped) ctx.setDetails({ skipped: stages.filter((stage) => skipped.has(stage)).map(({ id }) => id) });
      if (recovered) ctx.setDetails({ failures, recovered });
      if (repeats) ctx.setDetails({ repeats, reachedMax });
      if (error) this.reject(error);
      else this.resolve(output ? output(this) : this.handedOnBy(stages[stages.length - 1] as Stage));
    } catch (thrown) {
      this.reject(withOrigin("output", ConclaveError.from(thrown)));
    }
  }
}
