import { STORE } from "../../config/plan.js";
import type { TransportHost } from "../../protocol/nats/host.js";
import type { Core } from "../core.js";
import { Journal } from "../runs/journal/journal.js";
import { Recording } from "../runs/journal/recording.js";

/** The orchestrator as the transport sees it. */
export function transportHostOf(core: Core): TransportHost {
  const { slots } = core.registry;
  return {
    entry: (name) => slots.get(name)?.version.entry,
    room(name) {
      const { queue, version } = slots.get(name) ?? {};
      return queue && version?.state !== "failed" ? queue.limit - queue.running - queue.waiting : 0;
    },
    journal(runId, { journal: mode, attempt }) {
      // A store that is held is private to this worker. Steps written there would never be read, or deleted.
      const isStored = mode && !slots.get(STORE)?.version.held;
      return new Journal(isStored ? new Recording(core, runId, { mode, attempt }) : undefined);
    },
    isClosing: () => core.isClosed,
  };
}
