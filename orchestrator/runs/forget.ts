import { setImmediate as nextTurn } from "node:timers/promises";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { conversationSpace, type Space, type Store, type Stored, userSpace } from "../../protocol/plugin/store.js";
import type { Events } from "../dispatch/events.js";
import { asRun, BATCHES, indexesOf, RUNS, type Subject, scan } from "./records.js";
import { deleteRun } from "./retention.js";
import type { Supervisor } from "./supervisor.js";

export type { Subject };

/** Records that are deleted at once, so that they share commits. */
const PAGE = 100;

const speakers = (conversation: string): Space => ["speakers", conversation];

/** Visits a page at a time, and lets other work run between pages, since the memory store never waits. */
async function forEachIn(store: Store, space: Space, visit: (record: Stored) => unknown): Promise<void> {
  const page: Stored[] = [];
  for await (const record of scan(store, space, { limit: PAGE })) {
    if (page.push(record) < PAGE) continue;
    await Promise.all(page.splice(0).map(visit));
    await nextTurn();
  }
  await Promise.all(page.map(visit));
}

/** Links a user and a conversation both ways, so that either can be forgotten by its id alone. */
export async function noteSpeaker(store: Store, user: string, conversation: string): Promise<void> {
  if (await store.get(speakers(conversation), user)) return;
  await store.put(userSpace(user), conversation, null);
  await store.put(speakers(conversation), user, null);
}

export interface ForgetDeps {
  store(): Promise<Store>;
  supervisor: Pick<Supervisor, "cancel">;
  events: Pick<Events, "emitAndWait">;
}

/** Stops the subject's runs in this process, deletes its records and memories, and tells the plugins to do the same. */
export async function forget(deps: ForgetDeps, { user, conversation }: Subject): Promise<void> {
  if (user === "" || conversation === "" || (user ?? conversation) === undefined) {
    throw new ConclaveError("INVALID_INPUT", "name a user or a conversation to forget");
  }
  const belongs = (to: Subject) =>
    to.user === (user ?? to.user) && to.conversation === (conversation ?? to.conversation);
  await deps.supervisor.cancel(belongs);
  const store = await deps.store();
  await forgetRuns(store, { user, conversation }, belongs);
  await forEachIn(store, BATCHES, ({ key, value }) => belongs(value as Subject) && store.delete(BATCHES, key));
  await forgetMemories(store, { user, conversation });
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
  const forgetRun = async (id: string) => {
    const stored = await store.get(RUNS, id);
    const record = stored && asRun(stored);
    if (record && belongs(record)) await deleteRun(store, record);
    // A request that is refused for using another's run id leaves a listing behind.
    else if (!record || !subject.user || record.user !== subject.user) await store.delete(index, id);
  };
  await forEachIn(store, index, ({ key }) => forgetRun(key));
}

export async function forgetMemories(store: Store, { user, conversation }: Subject): Promise<void> {
  if (conversation === undefined) {
    await forEachIn(store, userSpace(user), ({ key }) => store.delete(speakers(key), user ?? ""));
    return store.clear(userSpace(user));
  }
  const users = user === undefined ? ["", ...(await store.list(speakers(conversation))).map(({ key }) => key)] : [user];
  for (const each of users) {
    await store.clear(conversationSpace({ user: each, conversation }));
    await store.delete(userSpace(each), conversation);
    await store.delete(speakers(conversation), each);
  }
}
