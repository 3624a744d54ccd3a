import { randomUUID } from "node:crypto";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import { scan } from "../records.js";

/** A time at which a run must be looked at. While its `owner` lives, that process sees to it. */
export type Reminder = { runId: string; at: number; wait?: string; owner?: string; announcement?: Announcement };
/** A wait's event, or a plugin's stored one, that is yet to be handled: by the subscribers in `to`, or else by all. */
export type Announcement = ({ wait: string } | { stored: string }) & { to?: string[]; tries: number };
export type Filed = Reminder & { space: Space; key: string };

/** Holds what is due now or within `HORIZON`. */
const SOON: Space = ["agenda", "soon"];
const LATER: Space = ["agenda", "later"];
/** Milliseconds that a folder of each level covers: a day, ten minutes, five seconds. */
const SPANS = [86_400_000, 600_000, 5000];
/** An empty folder is dropped once its time is over, so nothing is filed in one whose time is this near. */
const HORIZON = 10_000;

const foldersOf = (at: number): string[] => SPANS.map((span) => String(at - (at % span)));

/**
 * The times at which stored runs must go on. A store lists only by space, so they are filed in folders by day, by ten
 * minutes and by five seconds. Finding what is due then reads a few short lists, however many runs sleep.
 */
export class Agenda {
  constructor(private readonly openStore: () => Promise<Store>) {}

  /** Files the time at which a wait ends by itself. Doing so twice changes nothing. */
  async addDue(runId: string, wait: string, at: number): Promise<void> {
    const [store, folders, ifAbsent] = [await this.openStore(), foldersOf(at), { ifRevision: 0 }];
    if (at > Date.now() + HORIZON) {
      await Promise.all([
        store.put([...LATER, ...folders], wait, { runId, at, wait }, ifAbsent),
        ...folders.map((folder, depth) => store.put([...LATER, ...folders.slice(0, depth)], folder, null, ifAbsent)),
      ]);
      // A slow write may have been overtaken by the dropping of its folder.
      if (at > Date.now() + HORIZON) return;
    }
    await store.put(SOON, wait, { runId, at, wait }, ifAbsent);
  }

  async removeDue(wait: string, at: number): Promise<void> {
    const store = await this.openStore();
    await Promise.all([store.delete([...LATER, ...foldersOf(at)], wait), store.delete(SOON, wait)]);
  }

  /** Notes that a run must go on, or an event be delivered, even if `owner`, who is about to do so, dies. */
  hold(runId: string, owner: string, announcement?: Announcement): Promise<Filed> {
    return this.add({ runId, at: 0, owner, announcement });
  }

  /** For a reminder that is due within minutes. */
  async add(reminder: Reminder): Promise<Filed> {
    const key = randomUUID();
    await (await this.openStore()).put(SOON, key, reminder);
    return { ...reminder, space: SOON, key };
  }

  /** Leaves a held run to any process. */
  async release({ space, key, runId, at, announcement }: Filed): Promise<void> {
    await (await this.openStore()).put(space, key, { runId, at, announcement } as Reminder);
  }

  async remove({ space, key }: Filed): Promise<void> {
    await (await this.openStore()).delete(space, key);
  }

  /** All that is due by `time`, and some of what follows it shortly. */
  async *upTo(time: number): AsyncGenerator<Filed> {
    const store = await this.openStore();
    yield* read(store, SOON);
    yield* walk(store, LATER, 0, time);
  }
}

/** Gives a folder's reminders, and then says whether it had any. */
async function* read(store: Store, space: Space): AsyncGenerator<Filed, boolean> {
  let hasAny = false;
  for await (const { key, value } of scan(store, space)) {
    hasAny = true;
    yield { ...(value as Reminder), space, key };
  }
  return hasAny;
}

async function* walk(store: Store, space: Space, depth: number, time: number): AsyncGenerator<Filed, boolean> {
  const span = SPANS[depth];
  if (span === undefined) return yield* read(store, space);
  const starts: number[] = [];
  for await (const { key } of scan(store, space)) starts.push(Number(key));
  for (const start of starts.filter((each) => each <= time).sort((a, b) => a - b)) {
    const hasAny = yield* walk(store, [...space, String(start)], depth + 1, time);
    if (!hasAny && start + span < Date.now()) await store.delete(space, String(start));
  }
  return starts.length > 0;
}
