import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import { indexesOf, RUNS, type RunRecord, type Subject, scan, stepsOf } from "../records.js";
import { allBundles, openBundle, pruneBundles } from "./bundles.js";
import { homeOf, isAbandoned, largeIn, namesInStep, type StoredStep, SWEPT, sweepsIn } from "./spaces.js";

/** Pieces may be images, so few are read at a time. */
const PAGE = 50;

type DeletedRun = Subject & { id: string };
type Batch = { ids: Set<string>; done: Promise<void> };

/** For each store and conversation, the sweep that has yet to begin. Runs that are deleted together share it. */
const batches = new WeakMap<Store, Map<string, Batch>>();
const running = new WeakMap<Store, Promise<unknown>>();

/** Once a run's own steps have been deleted, deletes those in bundles, and the pieces that no other step refers to. */
export async function sweepPieces(store: Store, run: DeletedRun): Promise<void> {
  if (!run.conversation) return;
  const home = homeOf(run);
  if ((await store.list(sweepsIn(home), { limit: 1 })).length === 0) return;
  const waiting = batches.get(store) ?? new Map<string, Batch>();
  batches.set(store, waiting);
  const key = home.join();
  let batch = waiting.get(key);
  if (!batch) {
    const ids = new Set<string>();
    const done = Promise.allSettled([running.get(store), nextTurn()]).then(() => {
      waiting.delete(key);
      return sweep(store, home, run, ids);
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
 * and the steps and bundles after. A writer either has its step seen here, or sees the announcement and writes its pieces
 * again.
 */
async function sweep(store: Store, home: Space, subject: Subject, deleted: Set<string>): Promise<void> {
  const pieces: { space: Space; key: string; revision: number }[] = [];
  for (const space of [home, largeIn(home)]) {
    for await (const { key, revision } of scan(store, space, { limit: PAGE })) pieces.push({ space, key, revision });
  }
  const [sweeps, id] = [sweepsIn(home), randomUUID()];
  await store.put(sweeps, id, Date.now());

  const runs = await runsSharing(store, home, subject, deleted);
  // The steps go first, so that of two sweeps at once, the later one sees what neither leaves in use.
  await pruneBundles(store, home, "runs", (runId) => runs.has(runId));
  const used = await namesInUse(store, home, runs);
  await pruneBundles(store, home, "pieces", (name) => used.has(name));
  const unused = pieces.filter(({ key }) => !used.has(key));
  await Promise.all(unused.map(({ space, key, revision }) => store.delete(space, key, { ifRevision: revision })));

  await store.delete(sweeps, SWEPT);
  // A run that has begun since the sweep did may have pieces by now.
  const isInUse = runs.size > 0 || (await runsSharing(store, home, subject, deleted)).size > 0;
  if (isInUse) await store.put(sweeps, SWEPT, id);
  for (const { key, value } of await store.list(sweeps)) {
    if (key === id || (key !== SWEPT && isAbandoned(value))) await store.delete(sweeps, key);
  }
}

async function namesInUse(store: Store, home: Space, runs: Set<string>): Promise<Set<string>> {
  const used = new Set<string>();
  const note = (step: StoredStep) => namesInStep(step).forEach((name) => void used.add(name));
  for (const runId of runs) for await (const { value } of scan(store, stepsOf(runId))) note(value as StoredStep);
  for await (const { value: bundle } of allBundles(store, home)) {
    for (const [, steps] of (await openBundle(bundle)).runs) for (const [, step] of steps) note(step);
  }
  return used;
}

async function runsSharing(store: Store, home: Space, subject: Subject, deleted: Set<string>): Promise<Set<string>> {
  const ids = new Set<string>();
  for await (const { key } of scan(store, indexesOf({ conversation: subject.conversation })[0] as Space)) {
    const record = deleted.has(key) ? undefined : ((await store.get(RUNS, key))?.value as RunRecord | undefined);
    if (record && homeOf(record).join() === home.join()) ids.add(key);
  }
  return ids;
}
