import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { announceCorrections, CORRECTIONS, type Correction } from "../../protocol/plugin/corrections.js";
import { conversationOfRun, HANDOFF_QUEUE, withdrawFromHandoff } from "../../protocol/plugin/handoffs.js";
import type { Space, Store } from "../../protocol/plugin/store.js";
import type { Events } from "../dispatch/events.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import { forgetEvaluations } from "./evaluations.js";
import { forgetMessages } from "./listings.js";
import { forgetMemories, noteSpeaker } from "./memories.js";
import { openingRun } from "./opening.js";
import { answersTo, asRun, BATCHES, forEachIn, indexesOf, RUNS, type RunRecord, type Subject } from "./records.js";
import { deleteRun } from "./retention.js";
import type { Supervisor } from "./supervisor.js";
import { forgetDecisions, keepDecisions } from "./waits/erased.js";
import { runOf } from "./waits/ledger.js";

export type { Subject };

export interface ForgetDeps {
  config: ActiveConfig;
  store(): Promise<Store>;
  supervisor: Pick<Supervisor, "cancel">;
  /** Cancels a run in whichever process has it. */
  cancel(id: string): Promise<unknown>;
  events: Pick<Events, "emitAndWait">;
}

/** How much a deletion takes: which records, and whether the staff's decisions outlive their runs. */
type Scope = { belongs(to: Subject): boolean; keepsDecisions: boolean };

/** Deletes all that is stored about the subject. A conversation with no user stands for every user's. */
export async function forget(deps: ForgetDeps, { user, conversation }: Subject): Promise<void> {
  if (user === "" || conversation === "" || (user ?? conversation) === undefined) {
    throw new ConclaveError("INVALID_INPUT", "name a user or a conversation to forget");
  }
  const belongs = (to: Subject) =>
    to.user === (user ?? to.user) && to.conversation === (conversation ?? to.conversation);
  const store = await erase(deps, { user, conversation }, { belongs, keepsDecisions: false });
  await forgetMemories(store, { user, conversation });
  await forgetDecisions(store, { user, conversation });
  await tellPlugins(deps, { user, conversation });
}

/** Deletes exactly this conversation. Its customer can ask for this, so the record of what staff decided stays. */
export async function deleteConversation(deps: ForgetDeps, { user, conversation }: Subject): Promise<void> {
  const belongs = (to: Subject) => to.user === user && to.conversation === conversation;
  const store = await erase(deps, { user, conversation }, { belongs, keepsDecisions: true });
  await forgetMemories(store, { user: user ?? "", conversation });
  await tellPlugins(deps, { user, conversation });
}

/** Stops the subject's runs, and deletes them with every record that holds a copy of their words. */
async function erase(deps: ForgetDeps, { user, conversation }: Subject, scope: Scope): Promise<Store> {
  const { belongs } = scope;
  await deps.supervisor.cancel(belongs);
  const store = await deps.store();
  const opening = await openingRun(store, conversation);
  if (opening && belongs({ user: opening.user, conversation })) {
    // The user's part of the conversation is found through this link once the run has gone.
    if (opening.user !== undefined) await noteSpeaker(store, opening.user, conversation as string);
    await stop(deps, opening);
    await forgetEvaluations(deps.config.plan.source.dir, ({ run }) => run === opening.id);
    if (scope.keepsDecisions) await keepDecisions(store, { ...opening, conversation });
    await forgetRun(store, opening);
  }
  const runs = await forgetRuns(deps, { user, conversation }, scope);
  await forgetEvaluations(deps.config.plan.source.dir, (row) => runs.has(row.run) || belongs(row));
  await forgetMessages(store, { user, conversation }, belongs);
  await forEachIn(store, BATCHES, ({ key, value }) => belongs(value as Subject) && store.delete(BATCHES, key));
  await forgetCorrections(store, belongs);
  await forEachIn(
    store,
    HANDOFF_QUEUE,
    ({ key, value }) => belongs(value as Subject) && store.delete(HANDOFF_QUEUE, key),
  );
  return store;
}

async function tellPlugins(deps: ForgetDeps, subject: Subject): Promise<void> {
  const [failed] = await deps.events.emitAndWait({
    event: "data.forgotten",
    payload: subject as Json,
    from: "",
  });
  if (failed?.error)
    throw new ConclaveError(failed.error.code, `"${failed.to}" could not forget: ${failed.error.message}`);
}

/** Deletes one run with what retention leaves: its corrections, its message in a handoff, and the answers to it. */
export async function forgetRun(store: Store, record: RunRecord): Promise<void> {
  const { id, user, conversation = conversationOfRun(id) } = record;
  await forgetCorrections(store, ({ run }) => run === id);
  await withdrawFromHandoff(store, { user, conversation }, id);
  await forEachIn(store, answersTo(id), async ({ key }) => {
    const stored = await store.get(RUNS, key);
    const message = stored && asRun(stored);
    // The message's id may have been another run's already.
    if (message?.answers && runOf(message.answers.id) === id) await deleteRun(store, message);
  });
  await deleteRun(store, record);
}

/** A run that went on in another process would store memories after they had been deleted. */
async function stop(deps: ForgetDeps, { id, status }: RunRecord): Promise<void> {
  if (status !== "running") return;
  await deps.cancel(id).catch((error) => error.code === "NOT_FOUND" || Promise.reject(error));
}

/** Gives the ids of the runs that it has deleted. */
async function forgetRuns(deps: ForgetDeps, subject: Subject, { belongs, keepsDecisions }: Scope) {
  const deleted = new Set<string | undefined>();
  const store = await deps.store();
  const [index] = indexesOf(subject) as [Space];
  const listedBy = subject.user === undefined ? "conversation" : "user";
  const forgetListed = async (id: string) => {
    const stored = await store.get(RUNS, id);
    const record = stored && asRun(stored);
    if (record && belongs(record)) {
      await stop(deps, record);
      if (keepsDecisions) await keepDecisions(store, record);
      await deleteRun(store, record);
      deleted.add(id);
    } else if (!record || record[listedBy] !== subject[listedBy]) {
      // A request that is refused for using another's run id leaves a listing behind.
      await store.delete(index, id);
    }
  };
  await forEachIn(store, index, ({ key }) => forgetListed(key));
  return deleted;
}

async function forgetCorrections(store: Store, belongs: (correction: Correction) => boolean): Promise<void> {
  let found = false;
  await forEachIn(store, CORRECTIONS, async ({ key, value }) => {
    if (!belongs(value as Correction)) return;
    found = true;
    await store.delete(CORRECTIONS, key);
  });
  if (found) await announceCorrections(store);
}
