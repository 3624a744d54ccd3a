import { ConclaveError } from "../../../protocol/errors.js";
import type { SourceHashes, Stamp } from "../../../protocol/plugin/waits.js";
import type { Ledger, StoredWait } from "./ledger.js";

export function sourcesDiffer(was: SourceHashes = {}, now: SourceHashes = {}): boolean {
  return Object.entries(was).some(([key, hash]) => key in now && now[key] !== hash);
}

/** The refusal, if one of these stamps is not what the plugin had when its approval was asked for. */
export function staleApproval({ id, plugin, stamps = [] }: StoredWait, current: Stamp[]): ConclaveError | undefined {
  const isNew = (differs: (was: Stamp, now: Stamp) => unknown) =>
    stamps.length > 0 && current.some((now) => stamps.every((was) => differs(was, now)));
  const hasNewCode = isNew(
    (was, now) => (was.code && now.code && was.code !== now.code) || sourcesDiffer(was.sources, now.sources),
  );
  const what = hasNewCode
    ? "the definition of"
    : isNew((was, now) => was.env !== now.env) && "a variable that is granted to";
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
