import type { ListOptions } from "../../protocol/plugin/store.js";
import type { Entry } from "../stores/entry.js";
import type { Records } from "./records.js";
import { newestFirst, oldestFirst } from "./scan.js";

const ALL = Number.MAX_SAFE_INTEGER;
/** A space of this many records is read whole for any page. It is also the number that are read at once. */
const FEW = 64;
/** A space that has had more records than this is always scanned, since naming them all costs too much. */
const MANY = 2000;

/**
 * Lists the records of a space. A scan makes the server search all of the stream that lies between and after them, so
 * a small space is read by its subjects, which the server has in an index.
 */
export class Lister {
  private readonly large = new Set<string>();

  constructor(private readonly records: Records) {}

  async list(filter: string, options: ListOptions = {}): Promise<Entry[]> {
    const { records } = this;
    const limit = Math.max(0, Math.min(options.limit ?? ALL, ALL));
    // A reader who follows a space forwards may have few records left, however long its page.
    const isFollowing = options.after !== undefined && !options.newestFirst;
    const all = await this.readWhole(filter, isFollowing ? FEW : Math.max(FEW, limit));
    if (options.newestFirst) {
      const before = options.after ?? ALL;
      const earlier = all?.filter(({ revision }) => revision < before);
      return earlier?.reverse().slice(0, limit) ?? newestFirst(records, filter, before, limit);
    }
    const after = options.after ?? 0;
    return (
      all?.filter(({ revision }) => revision > after).slice(0, limit) ?? oldestFirst(records, filter, after, limit)
    );
  }

  /** All the records, oldest first. Gives undefined if there are more than `most`, or if one is written meanwhile. */
  private async readWhole(filter: string, most: number): Promise<Entry[] | undefined> {
    const { records, large } = this;
    if (large.has(filter)) return undefined;
    const { subjects, lastSequence } = await records.subjects(filter);
    if (subjects.length > MANY) large.add(filter);
    if (subjects.length > Math.min(most, MANY)) return undefined;
    const entries: Entry[] = [];
    while (subjects.length > 0) {
      for (const message of await Promise.all(subjects.splice(0, FEW).map((subject) => records.last(subject)))) {
        if (!message) continue;
        // A reader who saw a later write could miss an earlier one whose subject is new.
        const entry = message.seq <= lastSequence && (await records.read(message));
        if (!entry) return undefined;
        entries.push(entry);
      }
    }
    return entries.sort((a, b) => a.revision - b.revision);
  }
}
