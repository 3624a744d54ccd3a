// What the journals of two processes tell each other about a call that one sends and the other runs.
import type { Call } from "../../../protocol/call/call.js";
import { isInterruption } from "../../../protocol/errors.js";
import type { Handover } from "../../../protocol/wire/message.js";
import type { Outcome } from "../../../protocol/wire/step.js";
import { findJournal, journalOf } from "./journal.js";

/** What the process that takes this call must know. */
export function handoverOf(call: Call): Handover | undefined {
  const journal = findJournal(call.run);
  if (!journal) return undefined;
  const { mode, recording, outcomes, hasFailures } = journal;
  const inherited = journal.inheritedBy(call);
  return {
    // A worker that died has reported nothing, so after a failure the next one reads the store.
    journal: mode === "memory" ? undefined : mode === "new" && hasFailures ? "resume" : mode,
    attempt: recording?.attempt,
    progress: call.key === undefined ? undefined : outcomes.reportedFor(call.key),
    inherited: inherited.length ? inherited : undefined,
  };
}

/** The worker's side of `handoverOf`. */
export function receive(call: Call, { progress, inherited }: Handover): void {
  if (inherited) journalOf(call.run).inherit(call, inherited);
  if (progress) journalOf(call.run).adopt(progress);
}

/** What the sender of a call from another process must know of the calls below it. */
export function progressOf({ run, key, error }: Call): Outcome[] | undefined {
  const outcomes = findJournal(run)?.outcomes;
  if (!outcomes || key === undefined) return undefined;
  const below = error && !isInterruption(error) ? outcomes.below(key) : outcomes.effectsBelow(key);
  return below.length ? below : undefined;
}

/** Takes what another process reports of the calls below this one. */
export function noteProgress(call: Call, progress: Outcome[], hasFailed: boolean): void {
  const journal = journalOf(call.run);
  journal.outcomes.addRemote(journal.keyOf(call), progress, hasFailed);
}

/** The same while the call is under way. Resolves when this process's own sender knows it too. */
export function noteReport(call: Call, reported: Outcome[]): Promise<void> | undefined {
  const journal = journalOf(call.run);
  journal.outcomes.addReported(journal.keyOf(call), reported);
  for (const outcome of reported) journal.reporter?.add(outcome);
  return journal.reporter?.flush();
}
