import type { Entry } from "../stores/entry.js";
import type { Records } from "./records.js";

/** After this many records, the rest of a long scan is split between several readers. */
const [READ_SERIALLY, READERS, MOST_READERS] = [16, 8, 64];
/** Readers share a page only while its records are at most this many sequences apart, which bounds what they read past its end. */
const CLOSE = 32;

/** Up to `limit` records whose revision is in [from, before), oldest first. */
async function walk(records: Records, filter: string, from: number, before: number, limit: number): Promise<Entry[]> {
  const found: Entry[] = [];
  for (let seq = from; found.length < limit && seq < before; ) {
    const message = await records.next(filter, seq);
    if (!message || message.seq >= before) break;
    const entry = await records.read(message);
    if (entry) found.push(entry);
    seq = message.seq + 1;
  }
  return found;
}

/** All records whose revision is in [from, before), oldest first. Several readers share the range. */
export async function between(records: Records, filter: string, from: number, before: number): Promise<Entry[]> {
  const readers = Math.min(MOST_READERS, Math.max(READERS, Math.floor((before - from) / 50)));
  const edge = (i: number) => from + Math.floor(((before - from) * i) / readers);
  const shares = Array.from({ length: readers }, (_, i) => walk(records, filter, edge(i), edge(i + 1), Infinity));
  return (await Promise.all(shares)).flat();
}

/** The same as `walk` with no end. The spacing of a few records tells how long a range holds the rest, for readers to share. */
async function readOn(records: Records, filter: string, from: number, limit: number): Promise<Entry[]> {
  const isAll = limit >= Number.MAX_SAFE_INTEGER;
  const found: Entry[] = [];
  while (limit - found.length > MOST_READERS) {
    const few = await walk(records, filter, from, Infinity, READ_SERIALLY);
    found.push(...few);
    if (few.length < READ_SERIALLY) return found;
    from = (few.at(-1) as Entry).revision + 1;
    const spacing = (from - (few[0] as Entry).revision) / READ_SERIALLY;
    if (spacing > CLOSE && !isAll) continue;
    // The end of the stream is read last, since a record that is rewritten during the scan moves there.
    const before = Math.min(from + Math.ceil(spacing * (limit - found.length)), (await records.lastSequence()) + 1);
    for (const entry of await between(records, filter, from, before)) found.push(entry);
    from = before;
  }
  return found.concat(await walk(records, filter, from, Infinity, limit - found.length)).slice(0, limit);
}

export async function oldestFirst(records: Records, filter: string, after: number, limit: number): Promise<Entry[]> {
  const found = await readOn(records, filter, after + 1, limit);
  // A rewritten record may also be read twice. A short page would look like the last page, so it is filled up.
  const latest = new Map(found.map((entry) => [JSON.stringify([entry.space, entry.key]), entry]));
  if (latest.size === found.length) return found;
  const unique = [...latest.values()].sort((a, b) => a.revision - b.revision);
  if (found.length < limit) return unique;
  return [...unique, ...(await oldestFirst(records, filter, (found.at(-1) as Entry).revision, limit - unique.length))];
}

/** A stream can be read only forwards, so this halves the range and looks in the later half first. */
export async function newestFirst(records: Records, filter: string, before: number, limit: number): Promise<Entry[]> {
  const found: Entry[] = [];
  const collect = async (from: number, end: number): Promise<void> => {
    const first = from < end && found.length < limit ? await records.next(filter, from) : null;
    if (!first || first.seq >= end) return;
    const middle = Math.ceil((first.seq + end) / 2);
    await collect(middle, end);
    await collect(first.seq + 1, middle);
    const entry = found.length < limit ? await records.read(first) : null;
    if (entry) found.push(entry);
  };
  await collect(1, Math.min(before, (await records.lastSequence()) + 1));
  return found;
}
