import type { Run } from "../protocol/call.js";
import type { RunState } from "../protocol/context.js";
import { ConclaveError } from "../protocol/errors.js";
import { copyJson, type JsonObject } from "../protocol/json.js";

type Shared = Record<string, JsonObject>;

/** A run's scratch space as one plugin sees it. */
export function runState(run: Run | undefined, plugin: string, limit: number): RunState {
  const shared = (): Shared => {
    if (!run)
      throw new ConclaveError("NOT_FOUND", "ctx.state belongs to a run; in setup, return what you want to keep");
    return run.state ?? {};
  };
  return {
    async get(key) {
      const own = shared()[plugin];
      return own && Object.hasOwn(own, key) ? copyJson(own[key]) : undefined;
    },
    async set(key, value) {
      const own = copyJson({ ...shared()[plugin], [key]: value }, "INVALID_INPUT", limit) as JsonObject;
      (run as Run).state = { ...shared(), [plugin]: own };
    },
    shared: async () => structuredClone(shared()),
  };
}

/** Takes in what was written elsewhere: in another process, or in an earlier attempt of the run. */
export function mergeState(run: Run, written: Shared): void {
  const merged = Object.entries(written).map(([plugin, own]) => [plugin, { ...run.state?.[plugin], ...own }]);
  run.state = { ...run.state, ...Object.fromEntries(merged) };
}
