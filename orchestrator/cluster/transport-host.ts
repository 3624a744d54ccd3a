import { STORE } from "../../config/plan.js";
import type { TransportHost } from "../../protocol/nats/host.js";
import { handoverOf, noteProgress, noteReport, progressOf, receive } from "../dispatch/journal/handover.js";
import { findJournal, recordRun } from "../dispatch/journal/journal.js";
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
    handover: handoverOf,
    receive(call, handover) {
      const { journal: mode, attempt } = handover;
      // A store that is blocked is private to this worker. Steps written there would never be read, or deleted.
      const isStored = mode && !slots.get(STORE)?.version.blockedBy;
      if (isStored) recordRun(call.run, parts.newRecording(call.run.id, { mode, attempt }));
      receive(call, handover);
    },
    progress: progressOf,
    noteProgress,
    noteReport,
    isRecorded: (call) => (findJournal(call.run)?.mode ?? "memory") !== "memory",
    isClosing: parts.isClosed,
  };
}
