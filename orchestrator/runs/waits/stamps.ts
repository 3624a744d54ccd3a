import { ConclaveError } from "../../../protocol/errors.js";
import type { Stamp } from "../../../protocol/plugin/waits.js";
import type { Ledger, StoredWait } from "./ledger.js";

/** The refusal, if one of these stamps is not what the plugin had when its approval was asked for. */
export function staleApproval({ id, plugin, stamps = [] }: StoredWait, current: Stamp[]): ConclaveError | undefined {
  const differs = (part: keyof Stamp) =>
    stamps.length > 0 &&
    current.some((now) => now[part] && stamps.every((was) => was[part] && was[part] !== now[part]));
  const what = differs("code") ? "the definition of" : differs("env") && "a variable that is granted to";
  if (!what) return undefined;
  const message = `${what} "${plugin}" has changed since approval ${id} was asked for; restore it, or accept the change with --force`;
  return new ConclaveError("CONFLICT", message, { retryable: false });
}

/** Lets a run's approvals cover their plugins as they now are. The store tells the workers that make the calls. */
export async function unstampApproved(ledger: Ledger, runId: string): Promise<void> {
  for (const { id, stamps, decision } of await ledger.ofRun(runId)) {
    const found = stamps && decision?.approved && (await ledger.find(id));
    if (found) await ledger.write({ ...found.wait, stamps: undefined }, found.revision);
  }
}
