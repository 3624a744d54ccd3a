import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { z } from "zod";
import { HOME, makePrivateFolder } from "../../protocol/home.js";
import { definePlugin } from "../../protocol/plugin.js";
import { type OpenStore, type Outcome, provideStore, storeFailure, storeOver, type Write } from "./backend.js";
import { Erasure } from "./disk.js";
import { checkFormat } from "./entry.js";
import { Log } from "./log.js";
import { scan } from "./search.js";
import { Tree } from "./tree.js";

const FORMAT = 1;
const MIN_GROWTH = 2 ** 20;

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
 * Takes no lock, so a killed process leaves none behind. A write is appended with its condition, every process
 * replays the log in the same order, and the writer learns the outcome when it replays its own line.
 */
class Replica {
  private tree = new Tree();
  private log: Log<Line>;
  private sealed = false;
  private snapshotSize = 0;
  private readonly erasure = new Erasure(() => this.compact());

  constructor(private readonly folder: string) {
    makePrivateFolder(folder);
    this.log = Log.open(folder, 0, snapshot(this.tree));
    try {
      this.current();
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

  commit(writes: Write[]): Outcome[] {
    if (this.log.offset > 2 * this.snapshotSize + MIN_GROWTH) this.compact();
    for (const id = randomUUID(); ; this.current()) {
      this.log.append({ id, writes });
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

  private compact(): void {
    this.log.append({ sealed: true });
    this.current();
  }

  /** Applies new lines up to the seal, or up to the commit with this id, whose outcomes it gives. */
  private replay(until?: string): Outcome[] | undefined {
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

  private apply(write: Write): Outcome {
    if (write.op === "put") return this.tree.put(write.space, write.key, write, write.ifRevision);
    if (write.op === "delete") this.tree.delete(write.space, write.key, write.ifRevision);
    // A second for each megabyte keeps rewriting to a small share of the time.
    else if (this.tree.clear(write.space)) this.erasure.schedule(1000 * Math.ceil(this.log.offset / 2 ** 20));
    return null;
  }
}

export async function openFileStore(folder: string): Promise<OpenStore> {
  async function guarded<T>(work: () => T): Promise<T> {
    try {
      return work();
    } catch (error) {
      throw storeFailure(folder, error);
    }
  }
  const replica = await guarded(() => new Replica(folder));
  return storeOver({
    reach: "machine",
    get: (space, key) => guarded(() => replica.current().get(space, key)),
    list: (space, page) => guarded(() => replica.current().list(space, page)),
    search: async (space, query) => scan(await guarded(() => replica.current().entries(space)), query),
    commit: (writes) => guarded(() => replica.commit(writes)),
    close: () => guarded(() => replica.close()),
  });
}

export default definePlugin({
  description: "Keeps records in a log of JSON lines, shared by the processes of this machine",
  config: z.strictObject({ path: z.string().min(1).default(`${HOME}/store`) }),
  async setup(ctx) {
    provideStore(ctx, await openFileStore(resolve(ctx.dir, ctx.config.path)));
  },
});
