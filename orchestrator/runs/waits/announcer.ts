import { randomUUID } from "node:crypto";
import type { Call } from "../../../protocol/call/call.js";
import type { Run } from "../../../protocol/call/run.js";
import type { Json } from "../../../protocol/json.js";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import type { Awaitable } from "../../../protocol/util/awaitable.js";
import type { Events } from "../../dispatch/events.js";
import type { News } from "../../dispatch/journal/recording.js";
import type { Logger } from "../../log.js";
import type { Mask } from "../mask.js";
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
  mask: Mask;
  owners: Pick<Owners, "join" | "releaseLater">;
  tasks: Tasks;
  log: Logger;
}

type RunName = Pick<Run, "id" | "user" | "conversation">;

const newsOf = (wait: StoredWait): News => ({ event: WAIT_CREATED, payload: shown(wait) as Json, from: "" });
/** A payload may hold a user's words, so it is kept with its run and deleted with it. */
const eventsOf = (runId: string): Space => ["run", runId, "events"];

/** Tells subscribers of each wait and each `ctx.announce` at least once. The agenda holds the event until it is handled. */
export class Announcer {
  constructor(private readonly deps: AnnouncerDeps) {}

  /** Stores a wait with `store`, which says whether it was new, and then announces it in the background. */
  announce(wait: StoredWait, store: () => Promise<boolean>): Promise<boolean> {
    if (wait.decision || !this.deps.events?.has(WAIT_CREATED)) return store();
    const run = { ...wait, id: wait.runId };
    return this.hold(run, { wait: wait.id, tries: 0 }, store, (isNew) => (isNew ? newsOf(wait) : undefined));
  }

  /** Stores a plugin's event, and delivers it to these subscribers once its call has ended. */
  async announceAfter(call: Call, news: News, to: string[]): Promise<void> {
    const { store, mask } = this.deps;
    const key = randomUUID();
    const write = async () =>
      (await store()).put(eventsOf(call.run.id), key, { ...news, payload: await mask(news.payload) });
    const whenEnded = () => new Promise<News>((resolve) => call.onSettle(() => resolve(news)));
    await this.hold(call.run, { stored: key, to, tries: 0 }, write, whenEnded);
  }

  /** For an announcement whose process died, or whose subscriber failed. `isOpen` says whether its run may go on. */
  async repeat(run: RunName, isOpen: boolean, announcement: Announcement): Promise<void> {
    const { ledger, store } = this.deps;
    if ("stored" in announcement) {
      const stored = await (await store()).get(eventsOf(run.id), announcement.stored);
      return this.deliver(run, stored?.value as News | undefined, announcement);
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
    newsIn: (stored: T) => Awaitable<News | undefined>,
  ): Promise<T> {
    const { ledger, owners, tasks, log } = this.deps;
    const held = await ledger.agenda.hold(run.id, await owners.join(), announcement);
    const release = () => ledger.agenda.release(held);
    const stored = await store().catch(async (error) => {
      await release().catch(() => owners.releaseLater(release));
      throw error;
    });
    const finish = async () => {
      await this.deliver(run, await newsIn(stored), announcement);
      await ledger.agenda.remove(held);
    };
    tasks.track(finish()).catch((err) => {
      log.warn({ err, run: run.id }, "could not update the agenda yet");
      owners.releaseLater(release);
    });
    return stored;
  }

  private async deliver({ id, user, conversation }: RunName, news: News | undefined, announcement: Announcement) {
    if (!news) return;
    const { events, ledger } = this.deps;
    const { to, tries } = announcement;
    const mayReach = to && ((plugin: string) => to.includes(plugin));
    const calls = (await events?.emit({ ...news, run: { id, user, conversation }, mayReach })) ?? [];
    // A subscriber's worker may be down, or still starting after the same kill.
    const absent = to?.filter((plugin) => !calls.some((call) => call?.to === plugin)) ?? [];
    const failed = [...absent, ...calls.flatMap((call) => (call?.error ? [call.to] : []))];
    const delay = DELAYS[tries];
    if (failed.length === 0 || delay === undefined) return;
    const next = { ...announcement, to: failed, tries: tries + 1 };
    await ledger.agenda.add({ runId: id, at: Date.now() + delay, announcement: next });
  }
}
