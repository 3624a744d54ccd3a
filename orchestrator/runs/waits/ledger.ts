import { ConclaveError } from "../../../protocol/errors.js";
import { conversationSpace, type Space, type Store } from "../../../protocol/plugin/store.js";
import type { Decision, Stamp, Wait } from "../../../protocol/plugin/waits.js";
import { digest } from "../../dispatch/journal/keys.js";
import { readAll, type Subject, waitsOf } from "../records.js";
import { Agenda } from "./agenda.js";

/** A wait as it is stored, with the place of its call in the run. Format 1 stored approvals without that. */
export type StoredWait = Wait & {
  call?: { key: string; path: string[] };
  thread?: string;
  /** For an approval: its plugin as it was when this was asked. */
  stamps?: Stamp[];
};

/** A conversation, or for a client that sends its history, a digest of what the user has said. */
export type Thread = Subject & { thread?: string };

/** What the lists across runs hold of a wait: enough to filter, order and count. The wait itself has the last word. */
export type Listing = Pick<Wait, "kind" | "agent" | "user" | "conversation"> & {
  to?: string;
  at: number;
  /** All that is left of a decided wait whose conversation has been deleted. */
  erased?: Wait;
};

export const PENDING: Space = ["waits", "pending"];
/** Timers are kept apart, so that an inbox does not read past them. */
export const SLEEPING: Space = ["waits", "sleeping"];
export const DECIDED: Space = ["waits", "decided"];
export const pendingIn = ({ user, conversation, thread = "" }: Thread): Space =>
  conversationSpace({ user, conversation }, "#waits", thread);

export const runOf = (waitId: string): string => waitId.slice(0, waitId.lastIndexOf(":"));

/** How an erased wait's listing names its conversation. A client chooses that id, and may put a customer's words in it. */
export const erasedName = (conversation: string | undefined): string | undefined =>
  conversation && digest(conversation);

export const isForStaff = (wait: Wait): boolean =>
  wait.kind === "approval" || (wait.kind === "question" && wait.to === "staff");

export function shown<T extends StoredWait>({ call: _call, thread: _thread, stamps: _stamps, ...wait }: T): T {
  return wait as T;
}

/** The stored waits of all runs, and the lists and the agenda that lead to them. */
export class Ledger {
  readonly agenda: Agenda;

  constructor(private readonly openStore: () => Promise<Store>) {
    this.agenda = new Agenda(openStore);
  }

  async find(id: string): Promise<{ wait: StoredWait; revision: number } | undefined> {
    const stored = await (await this.openStore()).get(waitsOf(runOf(id)), id);
    return stored ? { wait: upgraded(stored.value as StoredWait), revision: stored.revision } : undefined;
  }

  async ofRun(runId: string): Promise<StoredWait[]> {
    return (await readAll<StoredWait>(await this.openStore(), waitsOf(runId))).map(upgraded);
  }

  /** Says whether the wait still had this revision. */
  async write(wait: StoredWait, ifRevision: number): Promise<boolean> {
    return (await (await this.openStore()).put(waitsOf(wait.runId), wait.id, wait, { ifRevision })) !== null;
  }

  /** Ends a wait, unless something else has: then it throws CONFLICT, and says what. */
  async decide(id: string, decision: Decision): Promise<StoredWait> {
    const { wait, isMine } = await this.settle(id, decision);
    if (!isMine) throw alreadyDecided(wait);
    return wait;
  }

  /** Ends a wait whose time is up, and gives it as it now is. */
  async expireIfDue(id: string): Promise<StoredWait> {
    return (await this.settle(id)).wait;
  }

  /** Puts a wait on the lists where it belongs, and takes it off the others. Doing so twice changes nothing. */
  async list(wait: StoredWait): Promise<void> {
    const { id, runId, kind, agent, user, conversation, dueAt, decision } = wait;
    const store = await this.openStore();
    const to = kind === "question" ? wait.to : undefined;
    const listing: Listing = { kind, agent, user, conversation, to, at: decision?.at ?? wait.createdAt };
    const add = (space: Space) => store.put(space, id, listing, { ifRevision: 0 });
    await Promise.all(
      decision
        ? [kind !== "timer" && add(DECIDED), ...pendingLists(wait).map((space) => store.delete(space, id))]
        : [...pendingLists(wait).map(add), dueAt !== undefined && this.agenda.addDue(runId, id, dueAt)],
    );
  }

  /** Moves a pending question to the thread in which its answer is expected. */
  async pin(id: string, thread: string): Promise<void> {
    const found = await this.find(id);
    if (!found || found.wait.decision || found.wait.thread === thread) return;
    const wait = { ...found.wait, thread };
    if (!(await this.write(wait, found.revision))) return;
    await Promise.all([
      found.wait.thread && (await this.openStore()).delete(pendingIn(found.wait), id),
      this.list(wait),
    ]);
  }

  /** For a run that has ended: nobody is asked about it any more. A resume lists its waits again. */
  async withdraw(wait: StoredWait): Promise<void> {
    const { id, dueAt } = wait;
    const store = await this.openStore();
    const removals = pendingLists(wait).map((space) => store.delete(space, id));
    await Promise.all([...removals, dueAt !== undefined && this.agenda.removeDue(id, dueAt)]);
  }

  async withdrawAll(runId: string): Promise<void> {
    await Promise.all((await this.ofRun(runId)).map((wait) => wait.decision || this.withdraw(wait)));
  }

  /** For a run that is being deleted. */
  async unlistAll(runId: string): Promise<void> {
    const store = await this.openStore();
    await Promise.all(
      (await this.ofRun(runId)).flatMap((wait) => [this.withdraw(wait), store.delete(DECIDED, wait.id)]),
    );
  }

  /** The compare-and-set here is what lets a wait end only once. Its time comes before any decision. */
  async settle(id: string, given?: Decision): Promise<{ wait: StoredWait; isMine: boolean }> {
    for (;;) {
      const found = await this.find(id);
      if (!found) throw new ConclaveError("NOT_FOUND", `there is no approval or question "${id}"`);
      const decision = lapse(found.wait) ?? given;
      if (found.wait.decision || !decision) return { wait: found.wait, isMine: false };
      const wait = { ...found.wait, decision };
      if (!(await this.write(wait, found.revision))) continue;
      await this.list(wait);
      return { wait, isMine: decision === given };
    }
  }
}

/** What time has made of a wait, if it is due. */
export function lapse({ kind, dueAt }: Wait): Decision | undefined {
  if (dueAt === undefined || dueAt > Date.now()) return undefined;
  if (kind === "timer") return { outcome: "elapsed", at: dueAt };
  return { outcome: "expired", at: dueAt, approved: kind === "approval" ? false : undefined };
}

export function alreadyDecided({ kind, id, decision }: Wait): ConclaveError {
  const { outcome, by, at, reason, input } = decision as Decision;
  const how = [outcome, input !== undefined && "with an edit", by && `by ${by}`, `at ${new Date(at).toISOString()}`];
  const told = how.filter(Boolean).join(" ") + (reason ? ` (${reason})` : "");
  return new ConclaveError("CONFLICT", `${kind} ${id} has already been decided: ${told}`);
}

function pendingLists({ kind, user, conversation, thread }: StoredWait): Space[] {
  const all = kind === "timer" ? SLEEPING : PENDING;
  return (conversation ?? thread) === undefined ? [all] : [all, pendingIn({ user, conversation, thread })];
}

/** Format 1 had only approvals. `migration.ts` adds what only their runs' records know. */
function upgraded(wait: StoredWait): StoredWait {
  if ((wait as Partial<Wait>).kind) return wait;
  const decision = wait.decision && { ...wait.decision, outcome: wait.decision.approved ? "approved" : "rejected" };
  return { ...wait, kind: "approval", runId: runOf(wait.id), decision } as StoredWait;
}
