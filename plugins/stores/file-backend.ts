import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { makePrivateFolder } from "../../protocol/util/home.js";
import { type Backend, storeFailure, type Write, type WriteResult } from "./backend.js";
import { DelayedErasure, freeBytes, isDiskFull, maxFileSize, Reserve } from "./disk.js";
import { checkFormat } from "./entry.js";
import { Log } from "./log.js";
import { rowOf } from "./rows.js";
import { Tree } from "./tree.js";

const FORMAT = 1;
const MIN_GROWTH = 2 ** 20;
const RESERVE = 2 ** 18;

/**
 * A log opens with its `format` and the records carried over, each after the `revision` before it. Then come commits,
 * each with an `id`. Whatever follows `sealed` is void: its writer repeats it in the next generation.
 */
type Line = { format?: number; revision?: number; id?: string; writes?: Write[]; sealed?: true };

function* snapshot(tree: Tree): Generator<Line> {
  yield { format: FORMAT };
  for (const { revision, ...entry } of tree.entries([])) {
    yield { revision: revision - 1, writes: [{ op: "put", ...entry }] };
  }
  yield { revision: tree.revision };
}

/**
 * This process's copy of the log's records. It takes no lock, so a killed process leaves none behind. A write is
 * appended with its condition, every process replays the log in the same order, and the writer learns the outcome when
 * it replays its own line.
 */
class Replica {
  private tree = new Tree();
  private log: Log<Line>;
  private sealed = false;
  private snapshotSize = 0;
  /** Whether anything was deleted since the last try at compacting. */
  private hasDeleted = false;
  private readonly erasure = new DelayedErasure(() => this.compact() || this.scheduleErasure());
  private readonly reserve: Reserve;
  /** Under a limit on file size, puts stop short of the limit, which leaves room for deletions. */
  private readonly maxSize = maxFileSize() - RESERVE;

  constructor(private readonly folder: string) {
    makePrivateFolder(folder);
    this.log = Log.open(folder, 0, snapshot(this.tree));
    this.reserve = new Reserve(join(folder, "reserve"));
    try {
      this.current();
      this.reserve.fill(RESERVE);
    } catch (error) {
      this.erasure.cancel();
      this.log.close();
      throw error;
    }
  }

  /** The records, with all that any process has written so far. */
  current(): Tree {
    for (this.replay(); this.sealed; this.replay()) {
      const next = Log.open(this.folder, this.log.generation, snapshot(this.tree));
      this.log.close();
      this.erasure.cancel();
      [this.log, this.tree, this.sealed] = [next, new Tree(), false];
    }
    return this.tree;
  }

  commit(writes: Write[]): WriteResult[] {
    if (this.log.offset > 2 * this.snapshotSize + MIN_GROWTH) this.compact();
    for (const id = randomUUID(); ; this.current()) {
      this.append({ id, writes });
      const outcomes = this.replay(id);
      if (outcomes) return outcomes;
    }
  }

  close(): void {
    try {
      if (this.erasure.cancel()) this.compact();
    } finally {
      this.erasure.cancel();
      this.log.close();
    }
  }

  private append(line: Line): void {
    try {
      this.log.append(line, this.maxSize);
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      if (line.writes?.some(({ op }) => op === "put")) {
        if (!this.hasDeleted || !this.compact()) throw error;
        this.log.append(line, this.maxSize);
        return;
      }
      this.reserve.shrink(0);
      this.log.append(line);
      this.reserve.fill(RESERVE);
    }
  }

  /**
   * Compacts the log, and returns whether there was room. Without room the log is not sealed, since nobody can read
   * past a seal until the copy exists.
   */
  private compact(): boolean {
    this.hasDeleted = false;
    if (!this.hasRoomForCopy()) {
      // Puts off the next try until the log has doubled again.
      this.snapshotSize = this.log.offset;
      return false;
    }
    this.reserve.shrink(0);
    this.log.append({ sealed: true });
    this.current();
    this.reserve.fill(RESERVE);
    return true;
  }

  private hasRoomForCopy(): boolean {
    let room = Math.min(freeBytes(this.folder), this.maxSize);
    if (room > 2 * this.log.offset) return true;
    room += RESERVE / 2;
    for (const line of snapshot(this.tree)) room -= Buffer.byteLength(JSON.stringify(line)) + 1;
    return room > 0;
  }

  /** Waiting a second for each megabyte keeps compaction to a small share of the time. */
  private scheduleErasure(): void {
    this.erasure.schedule(1000 * Math.ceil(this.log.offset / 2 ** 20));
  }

  /** Applies new lines up to the seal, or up to the commit with this id, and returns that commit's outcomes. */
  private replay(until?: string): WriteResult[] | undefined {
    if (this.sealed) return undefined;
    for (const { format, revision, id, writes, sealed } of this.log.unread()) {
      if (format !== undefined) checkFormat(format, FORMAT, this.folder);
      if (revision !== undefined) [this.tree.revision, this.snapshotSize] = [revision, this.log.offset];
      const outcomes = writes?.map((write) => this.apply(write));
      this.sealed = sealed === true;
      if (sealed || (until && id === until)) return outcomes;
    }
    return undefined;
  }

  private apply(write: Write): WriteResult {
    if (write.op === "put") return this.tree.put(write.space, write.key, write, write.ifRevision);
    this.hasDeleted = true;
    if (write.op === "delete") this.tree.delete(write.space, write.key, write.ifRevision);
    else if (this.tree.clear(write.space)) this.scheduleErasure();
    return null;
  }
}

export async function openBackend(folder: string): Promise<Backend> {
  async function guarded<T>(work: () => T): Promise<T> {
    try {
      return work();
    } catch (error) {
      throw storeFailure(folder, error);
    }
  }
  const replica = await guarded(() => new Replica(folder));
  return {
    reach: "machine",
    async get(space, key) {
      const stored = await guarded(() => replica.current().get(space, key));
      return stored ? rowOf(stored) : undefined;
    },
    list: (space, page) => guarded(() => replica.current().list(space, page).map(rowOf)),
    search: async (space, query) => (await guarded(() => replica.current())).search(space, query),
    commit: (writes) => guarded(() => replica.commit(writes)),
    close: () => guarded(() => replica.close()),
  };
}
