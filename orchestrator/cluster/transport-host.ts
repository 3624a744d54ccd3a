import { STORE } from "../../config/plan.js";
import type { TransportHost } from "../../protocol/nats/host.js";
import { findJournal, journalOf, recordRun } from "../dispatch/journal/journal.js";
import type { ClusterParts } from "./parts.js";

/** The orchestrator as the transport sees it. */
export function transportHostOf(parts: Pick<ClusterParts, "registry" | "newRecording" | "isClosed">): TransportHost {
  const { slots } = parts.registry;
  return {
    entry: (name) => slots.get(name)?.version.entry,
    room(name) {
      const { queue, version } = slots.get(name) ?? {};
      return queue && version?.state !== "failed" ? queue.limit - queue.running - queue.waiting : 0;
    },
    handover: (call) => findJournal(call.run)?.handover(call),
    receive(call, handover) {
      const { journal: mode, attempt, progress, inherited } = handover;
      // A store that is blocked is private to this worker. Steps written there would never be read, or deleted.
      const isStored = mode && !slots.get(STORE)?.version.blockedBy;
      if (isStored) recordRun(call.run, parts.newRecording(call.run.id, { mode, attempt }));
      if (isStored || progress || inherited) journalOf(call.run).receive(call, handover);
    },
    progress: (call) => findJournal(call.run)?.progress(call),
    noteProgress: (call, progress, hasFailed) => journalOf(call.run).noteProgress(call, progress, hasFailed),
    noteReport: (call, outcomes) => journalOf(call.run).noteReport(call, outcomes),
    isRecorded: (call) => (findJournal(call.run)?.mode ?? "memory") !== "memory",
    isClosing: parts.isClosed,
  };
}
