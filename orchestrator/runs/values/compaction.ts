import { randomUUID } from "node:crypto";
import type { Space, Store, Stored } from "../../../protocol/plugin/store.js";
import { LISTED_RUNS, shorterListing } from "../listings.js";
import { RUNS, type RunRecord, type Subject, scan, stepsOf } from "../records.js";
import { type Contents, latestBundles, openBundle, type StepEntry, toBundle } from "./bundles.js";
import { bundlesIn, homeOf, lastSweep, type StoredStep } from "./spaces.js";

/** In runs: how often a conversation is compacted, once it has `MIN_RUNS`. */
export const COMPACT_EVERY = 8;
const MIN_RUNS = 16;
/** A bundle is added to until it reaches either size. A larger one compresses better, but costs more to rewrite. */
const FULL = { characters: 40_000, runs: 48 };
/** How far back it looks for runs that are in no bundle. */
const MAX_RUNS = 128;
/** Steps and pieces each, for one bundle. One that is left over stays a record of its own. */
const MAX_RECORDS = 1000;

/**
 * Moves the steps of a conversation's latest finished runs into a bundle, with the pieces. Only a run that is done is
 * taken, since it is never resumed. What is being moved is in both places for a while, and never in neither.
 */
export async function compact(store: Store, home: Space, subject: Subject): Promise<void> {
  const before = await lastSweep(store, home);
  if (before === undefined) return;
  const listed = await store.list(await shorterListing(store, LISTED_RUNS, subject), {
    limit: MAX_RUNS,
    newestFirst: true,
  });
  if (listed.length < MIN_RUNS) return;
  const [latest] = await latestBundles(store, home, 1);
  const end = listed.findIndex(({ key }) => latest?.value.runs.includes(key));
  const recent = end < 0 ? listed : listed.slice(0, end);
  const ids = recent.length < COMPACT_EVERY ? [] : await finishedRuns(store, home, recent.reverse());
  if (ids.length === 0) return;

  const hasRoom = latest && latest.value.data.length < FULL.characters && latest.value.runs.length < FULL.runs;
  const contents: Contents = hasRoom ? await openBundle(latest.value) : { runs: [], pieces: [] };
  const moved: [Space, Stored][] = hasRoom ? [[bundlesIn(home), latest]] : [];
  for (const id of ids) {
    const steps: StepEntry[] = [];
    for await (const step of scan(store, stepsOf(id))) {
      steps.push([step.key, step.value as StoredStep]);
      moved.push([stepsOf(id), step]);
    }
    // A run with no steps of its own is in a bundle already. That one need not be the latest, since a sweep rewrites them.
    if (steps.length > 0) contents.runs.push([id, steps]);
    if (moved.length >= MAX_RECORDS) break;
  }
  for (const piece of await store.list(home, { limit: MAX_RECORDS })) {
    contents.pieces.push([piece.key, piece.value as string]);
    moved.push([home, piece]);
  }
  if (moved.length === (hasRoom ? 1 : 0)) return;

  const key = randomUUID();
  await store.put(bundlesIn(home), key, await toBundle(contents));
  // A sweep that began before the bundle was there has not seen it, and may be deleting what it holds.
  if ((await lastSweep(store, home)) !== before) return store.delete(bundlesIn(home), key);
  await Promise.all(moved.map(([space, { key, revision }]) => store.delete(space, key, { ifRevision: revision })));
}

async function finishedRuns(store: Store, home: Space, listed: Stored[]): Promise<string[]> {
  const ids: string[] = [];
  // One at a time, since a record may hold an image.
  for (const { key } of listed) {
    const record = (await store.get(RUNS, key))?.value as RunRecord | undefined;
    if (record?.status === "done" && homeOf(record).join() === home.join()) ids.push(key);
  }
  return ids;
}
