import type { TransportHost } from "../../protocol/nats/host.js";
import type { Core } from "../core.js";
import { Journal } from "../durable/journal.js";
import { STORE } from "../plan.js";

/** The orchestrator as the transport sees it. */
export function transportHostOf(core: Core): TransportHost {
  const { slots } = core.registry;
  return {
    entry: (name) => slots.get(name)?.version.entry,
    room(name) {
      const { queue, version } = slots.get(name) ?? {};
      return queue && version?.state !== "failed" ? queue.limit - queue.running - queue.waiting : 0;
    },
    journalMode: ({ journal }) => (journal instanceof Journal ? journal.mode : undefined),
    // A store that is held is private to this worker. Steps written there would never be read, or deleted.
    journal: (runId, mode) => (slots.get(STORE)?.version.held ? undefined : new Journal(core, runId, mode)),
    isClosing: () => core.isClosed,
  };
}
