import type { PathValues } from "../../protocol/conditions/mapping.js";
import type { ErrorData } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";

/** One run of the pipeline, as its stages see it. */
export interface PipelineState extends PathValues {
  readonly ctx: Context;
  /** True once the run has failed, after which no stage may start. */
  readonly isOver: boolean;
  /** Aborts when the run fails or is stopped. */
  readonly signal: AbortSignal;
  /** Records a failure that the pipeline tolerates. */
  recover(step: string, error: ErrorData, fallback?: string): void;
  /** Records how a `repeat` ended. `reachedMax` means that its `until` never held. */
  noteRepeat(step: string, passes: number, reachedMax: boolean): void;
}

/** The work of a stage's agent: for the whole stage, or for one item of an `each`. */
export type Task = (received: Json, run: PipelineState, values: PathValues, step: string) => Promise<Json | undefined>;
