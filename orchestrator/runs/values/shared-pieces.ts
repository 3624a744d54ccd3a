import type { Space, Store } from "../../../protocol/plugin/store.js";
import type { Subject } from "../records.js";
import { latestBundles } from "./bundles.js";
import { COMPACT_EVERY, compact } from "./compaction.js";
import { isLarge } from "./packing.js";
import { lastSweep, spaceOf } from "./spaces.js";

/** The names of pieces that are in the store for as long as `sweep` is its last, and the runs that have used them. */
type Known = { sweep: string | undefined; names: Set<string>; runs: number };

const [MAX_CONVERSATIONS, MAX_NAMES] = [256, 2000];
/** About as many as hold an agent's default memory. */
const RECENT_BUNDLES = 8;

/** For each store, its latest conversations. */
const caches = new WeakMap<Store, Map<string, Known>>();

/** Writes one run's pieces among those of its conversation, which another process may be sweeping. */
export class SharedPieces {
  private known: Promise<Known> | undefined;

  constructor(
    private readonly store: Store,
    private readonly home: Space,
    private readonly subject: Subject,
  ) {}

  /** `putStep` stores the step that refers to the pieces. */
  async write(pieces: Map<string, string>, putStep: () => Promise<void>): Promise<void> {
    const { store, home } = this;
    const put = ([name, text]: [string, string]) => store.put(spaceOf(home, name), name, text);
    this.known ??= this.begin();
    const known = await this.known;
    const unknown = [...pieces].filter(([name]) => !known.names.has(name));
    // Once this process has had a run of the conversation, what it does not know is nearly always new.
    const isThere = (name: string) => (known.runs === 1 || isLarge(name)) && store.get(spaceOf(home, name), name);
    await Promise.all(unknown.map(async (piece) => (await isThere(piece[0])) || put(piece)));
    await putStep();
    if (pieces.size === 0) return;

    const sweep = await lastSweep(store, home);
    if (sweep !== undefined && sweep === known.sweep) return unknown.forEach(([name]) => void known.names.add(name));
    // A sweep that began before the step was there may take its pieces for unused. It spares those written since.
    this.known = undefined;
    await Promise.all([...pieces].map(put));
  }

  private async begin(): Promise<Known> {
    const { store, home } = this;
    const cache = caches.get(store) ?? new Map<string, Known>();
    caches.set(store, cache);
    const [key, sweep] = [home.join(), await lastSweep(store, home)];
    let known = cache.get(key);
    if (!known || sweep === undefined || known.sweep !== sweep || known.names.size > MAX_NAMES) {
      const bundles = await latestBundles(store, home, RECENT_BUNDLES);
      known = { sweep, names: new Set(bundles.flatMap(({ value }) => value.pieces)), runs: 0 };
    }
    cache.delete(key);
    if (cache.set(key, known).size > MAX_CONVERSATIONS) cache.delete(cache.keys().next().value as string);
    if (known.runs++ % COMPACT_EVERY === 0) await compact(store, home, this.subject);
    return known;
  }
}
