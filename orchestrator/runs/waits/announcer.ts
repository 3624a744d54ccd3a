import type { Json } from "../../../protocol/json.js";
import type { Events } from "../../dispatch/events.js";
import type { Logger } from "../../log.js";
import type { Owners } from "../owners.js";
import type { Tasks } from "../tasks.js";
import type { Announcement } from "./agenda.js";
import { type Ledger, type StoredWait, shown } from "./ledger.js";

const EVENT = "wait.created";
/** Milliseconds before each further try at a subscriber that has failed. */
const DELAYS = [1000, 10_000, 60_000, 600_000];

export interface AnnouncerDeps {
  /** Absent where waits are kept apart from the app's, since staff cannot decide those. */
  events: Pick<Events, "has" | "emit"> | undefined;
  ledger: Ledger;
  owners: Pick<Owners, "join">;
  tasks: Tasks;
  log: Logger;
}

/** Tells subscribers of each new wait at least once. The agenda holds the event until they have handled it. */
export class Announcer {
  constructor(private readonly deps: AnnouncerDeps) {}

  /** Stores a wait with `store`, which says whether it was new, and then announces it in the background. */
  async announce(wait: StoredWait, store: () => Promise<boolean>): Promise<boolean> {
    const { events, ledger, owners, tasks, log } = this.deps;
    if (wait.decision || !events?.has(EVENT)) return store();
    const announcement = { wait: wait.id, tries: 0 };
    const held = await ledger.agenda.hold(wait.runId, await owners.join(), announcement);
    const isNew = await store().catch(async (error) => {
      await ledger.agenda.release(held);
      throw error;
    });
    const finish = async () => {
      if (isNew) await this.deliver(wait, announcement);
      await ledger.agenda.remove(held);
    };
    tasks.track(finish()).catch((err) => log.warn({ err, run: wait.runId }, "could not update the agenda"));
    return isNew;
  }

  /** For an announcement whose process died, or whose subscriber failed. */
  async repeat(announcement: Announcement): Promise<void> {
    const { ledger } = this.deps;
    const { wait } = (await ledger.find(announcement.wait)) ?? {};
    if (!wait || wait.decision) return;
    // The process may have died before it had listed the wait.
    await ledger.list(wait);
    await this.deliver(wait, announcement);
  }

  private async deliver(wait: StoredWait, { to, tries }: Announcement): Promise<void> {
    const { events, ledger } = this.deps;
    const { id, runId, user, conversation } = wait;
    const [run, payload] = [{ id: runId, user, conversation }, shown(wait) as Json];
    const mayReach = to && ((plugin: string) => to.includes(plugin));
    const calls = (await events?.emit({ event: EVENT, payload, from: "", run, mayReach })) ?? [];
    const failed = calls.flatMap((call) => (call?.error ? [call.to] : []));
    const delay = DELAYS[tries];
    if (failed.length === 0 || delay === undefined) return;
    await ledger.agenda.add({
      runId,
      at: Date.now() + delay,
      announcement: { wait: id, to: failed, tries: tries + 1 },
    });
  }
}
