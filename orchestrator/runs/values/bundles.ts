// A bundle is one compressed record with the steps of several finished runs of a conversation, and their pieces.
import { promisify } from "node:util";
import type { Space, Store, Stored } from "../../../protocol/plugin/store.js";
import { scan } from "../records.js";
import { bundlesIn, type StoredStep } from "./spaces.js";

export type StepEntry = [id: string, step: StoredStep];
export type Contents = { runs: [runId: string, steps: StepEntry[]][]; pieces: [name: string, text: string][] };

/** `runs` and `pieces` name what `data` holds, so that a search need not open it. */
type Bundle = { runs: string[]; pieces: string[]; data: string };
export type StoredBundle = Omit<Stored, "value"> & { value: Bundle };

/** Higher qualities take several times as long, and save a few percent. */
const QUALITY = 5;
const PAGE = 16;

export async function toBundle(contents: Contents): Promise<Bundle> {
  // Loading zlib would add 5 ms to every start.
  const { brotliCompress, constants } = await import("node:zlib");
  const params = { [constants.BROTLI_PARAM_QUALITY]: QUALITY };
  const data = await promisify(brotliCompress)(JSON.stringify(contents), { params });
  const [runs, pieces] = [contents.runs.map(([id]) => id), contents.pieces.map(([name]) => name)];
  return { runs, pieces, data: data.toString("base64") };
}

export async function openBundle({ data }: Bundle): Promise<Contents> {
  const { brotliDecompress } = await import("node:zlib");
  return JSON.parse((await promisify(brotliDecompress)(Buffer.from(data, "base64"))).toString());
}

/** Oldest first, which misses none that is rewritten on the way. */
export function allBundles(store: Store, home: Space): AsyncGenerator<StoredBundle> {
  return scan(store, bundlesIn(home), { limit: PAGE }) as AsyncGenerator<StoredBundle>;
}

export async function latestBundles(store: Store, home: Space, limit: number): Promise<StoredBundle[]> {
  return (await store.list(bundlesIn(home), { limit, newestFirst: true })) as StoredBundle[];
}

/** A compaction that ran beside another may have found only some of the run's steps, so the fullest copy counts. */
export async function bundledSteps(store: Store, home: Space, runId: string): Promise<StepEntry[]> {
  let fullest: StepEntry[] = [];
  for await (const { value: bundle } of allBundles(store, home)) {
    if (!bundle.runs.includes(runId)) continue;
    for (const [id, steps] of (await openBundle(bundle)).runs) {
      if (id === runId && steps.length > fullest.length) fullest = steps;
    }
  }
  return fullest;
}

/** Those of the named pieces that are in a bundle. */
export async function bundledPieces(store: Store, home: Space, names: string[]): Promise<Contents["pieces"]> {
  const wanted = new Set(names);
  const found: Contents["pieces"] = [];
  for await (const { value: bundle } of allBundles(store, home)) {
    if (!bundle.pieces.some((name) => wanted.has(name))) continue;
    for (const piece of (await openBundle(bundle)).pieces) if (wanted.delete(piece[0])) found.push(piece);
    if (wanted.size === 0) break;
  }
  return found;
}

/** Removes what is not to be kept from every bundle. */
export async function pruneBundles(
  store: Store,
  home: Space,
  part: keyof Contents,
  isKept: (name: string) => boolean,
): Promise<void> {
  for await (const { key, revision, value: bundle } of allBundles(store, home)) {
    if (bundle[part].every(isKept)) continue;
    const contents = await openBundle(bundle);
    const pruned = await toBundle({ ...contents, [part]: contents[part].filter(([name]) => isKept(name)) });
    const isEmpty = pruned.runs.length + pruned.pieces.length === 0;
    if (isEmpty) await store.delete(bundlesIn(home), key);
    else if ((await store.put(bundlesIn(home), key, pruned, { ifRevision: revision })) === null) {
      return pruneBundles(store, home, part, isKept);
    }
  }
}
