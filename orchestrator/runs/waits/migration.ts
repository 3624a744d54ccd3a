import type { Store } from "../../../protocol/plugin/store.js";
import { asRun, forEachIn, isOpen, RUNS, type RunRecord } from "../records.js";
import type { Ledger } from "./ledger.js";

const MIGRATIONS = ["migrations"];

/** Lists the approvals that were stored before there were lists. It reads every run, once in the life of a store. */
export async function adoptAll(store: Store, ledger: Ledger): Promise<void> {
  if (await store.get(MIGRATIONS, "waits")) return;
  await forEachIn(store, RUNS, (stored) => {
    const record = asRun(stored);
    return (record.status !== "done" || record.attempts > 1) && record.decided === undefined && adopt(ledger, record);
  });
  await store.put(MIGRATIONS, "waits", null);
}

/** Gives a run's format 1 approvals the fields that a wait has now, and lists them. */
export async function adopt(ledger: Ledger, record: RunRecord): Promise<void> {
  const { agent, user, conversation, startedAt, endedAt } = record;
  for (const { id, createdAt } of await ledger.ofRun(record.id)) {
    const found = createdAt === undefined && (await ledger.find(id));
    if (!found) continue;
    // Format 1 did not note when it asked, but a run that is still paused ended its attempt then.
    const askedAt = (!found.wait.decision && record.status === "paused" && endedAt) || startedAt;
    const wait = { ...found.wait, agent, user, conversation, createdAt: askedAt };
    // The listing goes first, since a wait that has been rewritten is not looked at again.
    if (wait.decision || isOpen(record)) await ledger.list(wait);
    await ledger.write(wait, found.revision);
  }
}
