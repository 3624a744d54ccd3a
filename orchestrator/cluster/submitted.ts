// The public types of the work queue. They are apart from it so that users' compilers need not read NATS's declarations.
import type { Json } from "../../protocol/json.js";
import type { Result } from "../../protocol/plugin/context.js";
import type { RunOptions } from "../runs/options.js";

export type SubmitOptions = Omit<RunOptions, "signal" | "onChunk" | "record">;

export interface Submitted<T = Json> {
  runId: string;
  /** Waits until the run has ended or paused. `signal` ends the wait, not the run. */
  result(options?: { signal?: AbortSignal }): Promise<Result<T>>;
}
