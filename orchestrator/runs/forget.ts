import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { announceCorrections, CORRECTIONS } from "../../protocol/plugin/corrections.js";
import { HANDOFF_QUEUE } from "../../protocol/plugin/handoffs.js";
import type { Space, Store } from "../../protocol/plugin/store.js";
import type { Events } from "../dispatch/events.js";
import { forgetMessages } from "./listings.js";
import { forgetMemories } from "./memories.js";
import { asRun, BATCHES, forEachIn, indexesOf, RUNS, type Subject } from "./records.js";
import { deleteRun } from "./retention.js";
import type { Supervisor } from "./supervisor.js";

export type { Subject };

export interface ForgetDeps {
  store(): Promise<Store>;
  supervisor: Pick<Supervisor, "cancel">;
  events: Pick<Events, "emitAndWait">;
}

/**
 * Stops the subject's runs in this process, deletes its records and memories, and tells the plugins to do the same.
 * A conversation with no user stands for every user's, unless `isExact`.
 */
export async function forget(deps: ForgetDeps, { user, conversation }: Subject, isExact = false): Promise<void> {
  if (user === "" || conversation === "" || (user ?? conversation) === undefined) {
    throw new ConclaveError("INVALID_INPUT", "name a user or a conversation to forget");
  }
  const belongs = (to: Subject) =>
    to.user === (isExact ? user : (user ?? to.user)) && to.conversation === (conversation ?? to.conversation);
  await deps.supervisor.cancel(belongs);
  const store = await deps.store();
  await forgetRuns(store, { user, conversation }, belongs);
  await forgetMessages(store, { user, conversation }, belongs);
  await forEachIn(store, BATCHES, ({ key, value }) => belongs(value as Subject) && store.delete(BATCHES, key));
  await forgetCorrections(store, belongs);
  await forEachIn(
    store,
    HANDOFF_QUEUE,
    ({ key, value }) => belongs(value as Subject) && store.delete(HANDOFF_QUEUE, key),
  );
  await forgetMemories(store, { user: isExact ? (user ?? "") : user, conversation });
  const [failed] = await deps.events.emitAndWait({
    event: "data.forgotten",
    payload: { user, conversation } as Json,
    from: "",
  });
  if (failed?.error)
    throw new ConclaveError(failed.error.code, `"${failed.to}" could not forget: ${failed.error.message}`);
}

async function forgetRuns(store: Store, subject: Subject, belongs: (record: Subject) => boolean): Promise<void> {
  const [index] = indexesOf(subject) as [Space];
  const listedBy = subject.user === undefined ? "conversation" : "user";
  const forgetRun = async (id: string) => {
    const stored = await store.get(RUNS, id);
    const record = stored && asRun(stored);
    if (record && belongs(record)) await deleteRun(store, record);
    // A request that is refused for using another's run id leaves a listing behind.
    else if (!record || record[listedBy] !== subject[listedBy]) await store.delete(index, id);
  };
  await forEachIn(store, index, ({ key }) => forgetRun(key));
}

async function forgetCorrections(store: Store, belongs: (record: Subject) => boolean): Promise<void> {
  let found = false;
  await forEachIn(store, CORRECTIONS, async ({ key, value }) => {
    if (!belongs(value as Subject)) return;
    found = true;
    await store.delete(CORRECTIONS, key);
  });
  if (found) await announceCorrections(store);
}
