import type { Call } from "../../protocol/call/call.js";
import { pathOf } from "../../protocol/call/lineage.js";
import type { Space } from "../../protocol/plugin/store.js";
import type { Step } from "../../protocol/wire/step.js";
import { labelOf } from "../dispatch/journal/steps.js";

/** A call that the journal has no step for, since it is still running or was cancelled. Only traces show these. */
export type OpenCall = Pick<Step, "key" | "path" | "label" | "startedAt" | "error"> & { duration?: number };

export const cancelledIn = (runId: string): Space => ["run", runId, "cancelled"];

export function openCall(call: Call, key: string): OpenCall {
  const { startedAt } = call.clock;
  const duration = call.endedAt === undefined ? undefined : Math.round(call.endedAt - startedAt);
  return { key, path: pathOf(call), label: labelOf(call), startedAt, duration, error: call.error?.toJSON() };
}
