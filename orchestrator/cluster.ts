import type { Result } from "../protocol/context.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Core } from "./core.js";
import type { RunOptions } from "./runs.js";

/** This process's part in a deployment that spans several: `app.cluster`. */
export interface Cluster {
  /** Called after the first deploy and after each reload, when the plugins to serve may have changed. */
  sync(): Promise<void>;
  submit(input: unknown, options: RunOptions): Promise<{ runId: string; result(): Promise<Result> }>;
  /** Stops taking new work. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

/** Connects, and sets `core.remote`. Called before the first deploy. */
export async function joinCluster(_core: Core): Promise<Cluster> {
  throw new ConclaveError("UNAVAILABLE", "NATS is not available");
}
