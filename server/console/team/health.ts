import type { Plugin } from "../api/types.js";
import { count, duration, joined } from "../ui/format.js";

/** A plugin is set up on first use, so one that has not been used yet is well. */
export function healthOf({ state, reason }: Plugin): string {
  if (["active", "failing", "failed", "disabled", "remote"].includes(state)) return state;
  return reason ? "waiting" : "idle";
}

export const isTroubled = (plugin: Plugin): boolean => ["failing", "failed", "waiting"].includes(healthOf(plugin));

export function troubleOf({ reason, lastError, failuresInARow, retryAt }: Plugin): string {
  return joined(
    failuresInARow > 0 && `${count(failuresInARow, "failure")} in a row`,
    reason ?? lastError?.message,
    retryAt !== undefined && `may start again in ${duration(Math.max(0, retryAt - Date.now()))}`,
  );
}
