import type { Call } from "../../protocol/call/call.js";
import { pathOf } from "../../protocol/call/lineage.js";
import type { Effect } from "../../protocol/plugin/context.js";
import type { Space } from "../../protocol/plugin/store.js";
import type { Step } from "../../protocol/wire/step.js";
import { labelOf, toolOf } from "../dispatch/journal/steps.js";

/** A call that the journal has no step for, since it is still running or was cancelled. No resume reads these. */
export type OpenCall = Pick<Step, "key" | "path" | "label" | "tool" | "startedAt" | "error"> & {
  duration?: number;
  /** Present if it was cancelled when it may have acted. */
  effect?: Effect;
};

export const cancelledIn = (runId: string): Space => ["run", runId, "cancelled"];

export function openCall(call: Call, key: string): OpenCall {
  const { startedAt } = call.clock;
  const duration = call.endedAt === undefined ? undefined : Math.round(call.endedAt - startedAt);
  return {
    key,
    path: pathOf(call),
    label: labelOf(call),
    tool: toolOf(call),
    startedAt,
    duration,
    error: call.error?.toJSON(),
  };
}
