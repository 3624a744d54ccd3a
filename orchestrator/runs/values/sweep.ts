import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import { indexesOf, RUNS, type RunRecord, type Subject, scan, stepsOf } from "../records.js";
import { refsIn } from "./packing.js";
import { piecesOf, type StoredStep, SWEPT, sweepsOf } from "./spaces.js";

/** A sweep that has not ended after this many milliseconds died with its process. */
const ABANDONED = 3_600_000;
/** Pieces may be images, so few are read at a time. */
const PAGE = 50;

type DeletedRun = Subject & { id: string };
type Batch = { ids: Set<string>; done: Promise<void> };

/** For each store and conversation, the sweep that has yet to begin. Runs that are deleted together share it. */
const batches = new WeakMap<Store, Map<string, Batch>>();
const running = new WeakMap<Store, Promise<unknown>>();

/** Deletes the pieces of a conversation that no step refers to, once the steps of this run have been deleted. */
export async function sweepPieces(store: Store, run: DeletedRun): Promise<void> {
  if (!run.conversation) return;
  const space = piecesOf(run);
  if ((await store.list(space, { limit: 1 })).length === 0) return;
  const waiting = batches.get(store) ?? new Map<string, Batch>();
  batches.set(store, waiting);
  const key = space.join();
  let batch = waiting.get(key);
  if (!batch) {
    const ids = new Set<string>();
    const done = Promise.allSettled([running.get(store), nextTurn()]).then(() => {
      waiting.delete(key);
      return sweep(store, space, run, ids);
    });
    running.set(store, done);
    batch = { ids, done };
    waiting.set(key, batch);
  }
  batch.ids.add(run.id);
  await batch.done;
}

/**
 * Runs may be writing meanwhile. The order is what makes that safe: the revisions are read before the sweep is announced,
 * and the steps after. A writer either has its step seen here, or sees the announcement and writes its pieces again.
 */
async function sweep(store: Store, space: Space, subject: Subject, deleted: Set<string>): Promise<void> {
  const pieces = new Map<string, { revision: number; refs: string[] }>();
  for await (const { key, value, revision } of scan(store, space, { limit: PAGE })) {
    pieces.set(key, { revision, refs: refsIn(value) });
  }
  const [sweeps, id] = [sweepsOf(space), randomUUID()];
  await store.put(sweeps, id, Date.now());

  const used = new Set<string>();
  for (const runId of await runsSharing(store, space, subject, deleted)) {
    for await (const { value } of scan(store, stepsOf(runId))) {
      const { packed, input, output = null } = value as StoredStep;
      if (packed) for (const name of refsIn([input, output])) used.add(name);
    }
  }
  // A Set's iterator also visits what is added on the way.
  for (const name of used) {
    for (const ref of pieces.get(name)?.refs ?? refsIn((await store.get(space, name))?.value)) used.add(ref);
  }
  const unused = [...pieces].filter(([name]) => !used.has(name));
  await Promise.all(unused.map(([name, { revision }]) => store.delete(space, name, { ifRevision: revision })));

  const isLast = used.size === 0 && (await runsSharing(store, space, subject, deleted)).length === 0;
  await (isLast ? store.delete(sweeps, SWEPT) : store.put(sweeps, SWEPT, null));
  for (const { key, value } of await store.list(sweeps)) {
    if (key === id || (key !== SWEPT && Date.now() - (value as number) > ABANDONED)) await store.delete(sweeps, key);
  }
}

async function runsSharing(store: Store, space: Space, subject: Subject, deleted: Set<string>): Promise<string[]> {
  const ids: string[] = [];
  for await (const { key } of scan(store, indexesOf({ conversation: subject.conversation })[0] as Space)) {
    const record = deleted.has(key) ? undefined : ((await store.get(RUNS, key))?.value as RunRecord | undefined);
    if (record && piecesOf(record).join() === space.join()) ids.push(key);
  }
  return ids;
}
