import type { Found, ListOptions, SearchQuery, Space, Stored } from "../../protocol/plugin/store.js";
import type { Content, Entry } from "./entry.js";
import { EntryIndex, MIN_INDEXED } from "./entry-index.js";
import { scan, search } from "./search.js";

/** A record's place in the order of writes. It is emptied when the record is replaced or deleted. */
type Slot = { revision: number; entry?: Entry };

class Branch {
  children?: Map<string, Branch>;
  readonly byKey = new Map<string, Slot>();
  slots: Slot[] = [];
  /** Covers this branch and all below it, once a search has found them large. */
  index?: EntryIndex<Entry>;

  constructor(
    readonly space: Space,
    readonly parent?: Branch,
  ) {}

  remove(key: string): void {
    const slot = this.byKey.get(key);
    if (!slot?.entry) return;
    for (let branch: Branch | undefined = this; branch; branch = branch.parent) {
      branch.index?.remove(slot.entry);
      if (branch.index?.isWasteful) branch.index = undefined;
    }
    slot.entry = undefined;
    this.byKey.delete(key);
    if (this.slots.length > 2 * this.byKey.size) this.slots = this.slots.filter(({ entry }) => entry);
  }

  /** How many slots have a revision below this one. */
  countBelow(revision: number): number {
    let [low, high] = [0, this.slots.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.slots[middle]?.revision ?? 0) < revision) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** Detaches this branch and its ancestors for as long as they hold nothing. */
  prune(): void {
    if (this.byKey.size || this.children?.size) return;
    this.parent?.children?.delete(this.space.at(-1) ?? "");
    this.parent?.prune();
  }
}

function stored({ key, json, revision }: Entry): Stored {
  return { key, value: JSON.parse(json), revision };
}

/** Records in memory, by space: all of the `memory` store, and the index of the `file` store. */
export class Tree {
  /** The last revision given out. */
  revision = 0;
  private readonly root = new Branch([]);

  get(space: Space, key: string): Stored | null {
    const entry = this.find(space)?.byKey.get(key)?.entry;
    return entry ? stored(entry) : null;
  }

  put(space: Space, key: string, { json, terms, vector }: Content, ifRevision?: number): number | null {
    if (!this.holds(space, key, ifRevision)) return null;
    const branch = this.make(space);
    const revision = ++this.revision;
    const slot = { revision, entry: { space: branch.space, key, revision, json, terms, vector } };
    branch.remove(key);
    branch.byKey.set(key, slot);
    branch.slots.push(slot);
    if (terms || vector) {
      for (let above: Branch | undefined = branch; above; above = above.parent)
        above.index?.add(slot.entry, terms, vector);
    }
    return revision;
  }

  list(space: Space, options?: ListOptions): Stored[] {
    const { after, limit = Infinity, newestFirst } = options ?? {};
    const branch = this.find(space);
    const page: Stored[] = [];
    if (!branch) return page;
    let index = newestFirst ? branch.countBelow(after ?? Infinity) - 1 : branch.countBelow((after ?? 0) + 1);
    for (; index >= 0 && index < branch.slots.length && page.length < limit; index += newestFirst ? -1 : 1) {
      const entry = branch.slots[index]?.entry;
      if (entry) page.push(stored(entry));
    }
    return page;
  }

  delete(space: Space, key: string, ifRevision?: number): void {
    if (!this.holds(space, key, ifRevision)) return;
    const branch = this.find(space);
    branch?.remove(key);
    branch?.prune();
  }

  /** Clears a space, and returns whether it existed. */
  clear(space: Space): boolean {
    const branch = this.find(space);
    if (!branch) return false;
    for (let above: Branch | undefined = branch; above; above = above.parent) above.index = undefined;
    branch.children = undefined;
    branch.byKey.clear();
    branch.slots = [];
    branch.prune();
    return true;
  }

  search(space: Space, query: SearchQuery): Promise<Found[]> {
    const branch = this.find(space);
    if (branch?.index) return search(query, branch.index);
    const entries = this.entries(space).filter(({ terms, vector }) => terms || vector);
    if (!branch || entries.length < MIN_INDEXED) return scan(entries, query);
    branch.index = new EntryIndex();
    for (const entry of entries.sort((a, b) => a.revision - b.revision))
      branch.index.add(entry, entry.terms, entry.vector);
    return search(query, branch.index);
  }

  /** The entries of a space and all below it; within a space, oldest first. */
  entries(space: Space): Entry[] {
    const entries: Entry[] = [];
    const pending = [this.find(space)];
    for (let branch = pending.pop(); branch; branch = pending.pop()) {
      for (const { entry } of branch.slots) if (entry) entries.push(entry);
      for (const child of branch.children?.values() ?? []) pending.push(child);
    }
    return entries;
  }

  private holds(space: Space, key: string, ifRevision: number | undefined): boolean {
    return ifRevision === undefined || ifRevision === (this.find(space)?.byKey.get(key)?.revision ?? 0);
  }

  private find(space: Space): Branch | undefined {
    let branch: Branch | undefined = this.root;
    for (const segment of space) branch = branch?.children?.get(segment);
    return branch;
  }

  private make(space: Space): Branch {
    let branch = this.root;
    for (const segment of space) {
      branch.children ??= new Map();
      let child = branch.children.get(segment);
      if (!child) {
        child = new Branch([...branch.space, segment], branch);
        branch.children.set(segment, child);
      }
      branch = child;
    }
    return branch;
  }
}
