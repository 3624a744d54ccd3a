import type { Run } from "../../../protocol/call/run.js";
import type { Json } from "../../../protocol/json.js";
import {
  conversationOfRun,
  HANDOFF_EVENTS,
  type HandoffRecord,
  handoffEvent,
  readHandoff,
} from "../../../protocol/plugin/handoffs.js";
import type { Store } from "../../../protocol/plugin/store.js";
import type { Events } from "../../dispatch/events.js";
import type { Logger } from "../../log.js";
import type { Owners } from "../owners.js";
import type { Tasks } from "../tasks.js";
import type { Announcement } from "./agenda.js";
import { type Ledger, type StoredWait, shown } from "./ledger.js";

const WAIT_CREATED = "wait.created";
/** Milliseconds before each further try at a subscriber that has failed. */
const DELAYS = [1000, 10_000, 60_000, 600_000];

export interface AnnouncerDeps {
  /** Absent where waits are kept apart from the app's, since staff cannot decide those. */
  events: Pick<Events, "has" | "emit"> | undefined;
  store(): Promise<Store>;
  ledger: Ledger;
  owners: Pick<Owners, "join">;
  tasks: Tasks;
  log: Logger;
}

type RunName = Pick<Run, "id" | "user" | "conversation">;
type News = { event: string; payload: Json };

const newsOf = (wait: StoredWait): News => ({ event: WAIT_CREATED, payload: shown(wait) as Json });

/** Tells subscribers of each wait and handoff at least once. The agenda holds the event until they have handled it. */
export class Announcer {
  constructor(private readonly deps: AnnouncerDeps) {}

  /** Stores a wait with `store`, which says whether it was new, and then announces it in the background. */
  announce(wait: StoredWait, store: () => Promise<boolean>): Promise<boolean> {
    if (wait.decision || !this.deps.events?.has(WAIT_CREATED)) return store();
    const run = { ...wait, id: wait.runId };
    return this.hold(run, { wait: wait.id, tries: 0 }, store, (isNew) => (isNew ? newsOf(wait) : undefined));
  }

  /** The same for a handoff that this run opens or adds a message to. */
  announceHandoff(run: RunName, desk: string, store: () => Promise<HandoffRecord>): Promise<HandoffRecord> {
    if (!HANDOFF_EVENTS.some((event) => this.deps.events?.has(event))) return store();
    return this.hold(run, { desk, tries: 0 }, store, (record) => handoffEvent(record, desk, run.id));
  }

  /** For an announcement whose process died, or whose subscriber failed. `isOpen` says whether its run may go on. */
  async repeat(run: RunName, isOpen: boolean, announcement: Announcement): Promise<void> {
    const { ledger, store } = this.deps;
    if ("desk" in announcement) {
      const { id, user, conversation = conversationOfRun(id) } = run;
      const record = await readHandoff(await store(), { user, conversation });
      return this.deliver(run, handoffEvent(record, announcement.desk, id), announcement);
    }
    const { wait } = (await ledger.find(announcement.wait)) ?? {};
    if (!isOpen || !wait || wait.decision) return;
    // The process may have died before it had listed the wait.
    await ledger.list(wait);
    await this.deliver(run, newsOf(wait), announcement);
  }

  private async hold<T>(
    run: RunName,
    announcement: Announcement,
    store: () => Promise<T>,
    newsIn: (stored: T) => News | undefined,
  ): Promise<T> {
    const { ledger, owners, tasks, log } = this.deps;
    const held = await ledger.agenda.hold(run.id, await owners.join(), announcement);
    const stored = await store().catch(async (error) => {
      await ledger.agenda.release(held);
      throw error;
    });
    const finish = async () => {
      await this.deliver(run, newsIn(stored), announcement);
      await ledger.agenda.remove(held);
    };
    tasks.track(finish()).catch((err) => log.warn({ err, run: run.id }, "could not update the agenda"));
    return stored;
  }

  private async deliver({ id, user, conversation }: RunName, news: News | undefined, announcement: Announcement) {
    if (!news) return;
    const { events, ledger } = this.deps;
    const { to, tries } = announcement;
    const mayReach = to && ((plugin: string) => to.includes(plugin));
    const calls = (await events?.emit({ ...news, from: "", run: { id, user, conversation }, mayReach })) ?? [];
    const failed = calls.flatMap((call) => (call?.error ? [call.to] : []));
    const delay = DELAYS[tries];
    if (failed.length === 0 || delay === undefined) return;
    const next = { ...announcement, to: failed, tries: tries + 1 };
    await ledger.agenda.add({ runId: id, at: Date.now() + delay, announcement: next });
  }
}
