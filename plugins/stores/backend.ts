import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { ListOptions, Reach, Space, Store } from "../../protocol/plugin/store.js";
import { isDiskFull } from "./disk.js";
import { type Content, contentOf } from "./entry.js";
import { type Row, storedOf } from "./rows.js";

export type Write =
  | ({ op: "put"; space: Space; key: string; ifRevision?: number } & Content)
  | { op: "delete"; space: Space; key: string; ifRevision?: number }
  | { op: "clear"; space: Space; through?: number };

/** The result of a write: a put's new revision, or null. An unfinished clear returns the `through` to continue with. */
export type WriteResult = number | null;

/** The operations that each durable store implements. */
export interface Backend extends Pick<Store, "search"> {
  reach: Reach;
  /** True if commits apply in the order in which they were begun, so that one need not wait for another. */
  isPipelined?: boolean;
  get(space: Space, key: string): Promise<Row | undefined>;
  list(space: Space, page: Required<ListOptions>): Promise<Row[]>;
  /** Applies the writes in order, all or none. */
  commit(writes: Write[]): Promise<WriteResult[]>;
  close(): void | Promise<void>;
}

export type OpenStore = Store & { close(): Promise<void> };

type Waiter = { write: Write; resolve(outcome: WriteResult): void; reject(error: unknown): void };

/** These bound how long one commit keeps other processes waiting. */
const [MAX_GROUP_WRITES, MAX_GROUP_TEXT] = [1000, 8 * 2 ** 20];

/**
 * A pipelined backend gets this many writes or more in two groups, and commits one while the host handles the other's
 * results.
 */
const MIN_SPLIT = 16;
/**
 * Milliseconds between the batches of a large clear. Other processes poll for the lock more often, so they get a turn.
 */
const CLEAR_PAUSE = 6;

function takeGroup(waiting: Waiter[], most: number): Waiter[] {
  let [count, text] = [0, 0];
  for (const { write } of waiting) {
    if (write.op === "put") text += write.json.length;
    if (++count >= Math.min(most, MAX_GROUP_WRITES) || text > MAX_GROUP_TEXT) break;
  }
  return waiting.splice(0, count);
}

/**
 * Builds a store with group commit: it batches the writes made in one turn of the event loop, or during the previous
 * commit.
 */
export function storeOver(backend: Backend): OpenStore {
  const waiting: Waiter[] = [];
  const clearing = new Set<Promise<void>>();
  const committers = new Set<Promise<void>>();
  let isGathering = false;
  let closing: Promise<void> | undefined;

  function open(): Backend {
    if (closing) throw new ConclaveError("UNAVAILABLE", "the store is closed", { retryable: false });
    return backend;
  }

  async function commit(group: Waiter[]): Promise<void> {
    try {
      const outcomes = await backend.commit(group.map(({ write }) => write));
      group.forEach(({ resolve }, index) => void resolve(outcomes[index] ?? null));
    } catch (error) {
      // A deletion makes room, so it must not fail with the puts of its group.
      const deletions = isDiskFull(error) ? group.filter(({ write }) => write.op !== "put") : [];
      if (deletions.length && deletions.length < group.length) await commit(deletions);
      for (const { reject } of group) reject(error);
    }
  }

  function schedule(): void {
    if (isGathering || !waiting.length || committers.size >= (backend.isPipelined ? 2 : 1)) return;
    isGathering = true;
    const committer = nextTurn()
      .then(() => {
        const isSplit = backend.isPipelined && committers.size === 1 && waiting.length >= MIN_SPLIT;
        const committing = commit(takeGroup(waiting, waiting.length / (isSplit ? 2 : 1)));
        isGathering = false;
        schedule();
        return committing;
      })
      .then(() => {
        committers.delete(committer);
        schedule();
      });
    committers.add(committer);
  }

  /** If `make` throws, that write alone fails. */
  function enqueue(make: () => Write): Promise<WriteResult> {
    return new Promise((resolve, reject) => {
      waiting.push({ write: make(), resolve, reject });
      schedule();
    });
  }

  async function clearInPieces(space: Space): Promise<void> {
    for (let through = await enqueue(() => ({ op: "clear", space })); through !== null; ) {
      await sleep(CLEAR_PAUSE);
      const rest: Write = { op: "clear", space, through };
      through = await enqueue(() => rest);
    }
  }

  async function finish(): Promise<void> {
    while (committers.size || clearing.size) await Promise.allSettled([...committers, ...clearing]);
    await backend.close();
  }

  /** A bad write is refused here, or it would fail the other writes of its group. */
  function checked(ifRevision: number | undefined): number | undefined {
    open();
    if (ifRevision === undefined || Number.isSafeInteger(ifRevision)) return ifRevision;
    throw new ConclaveError("INVALID_INPUT", "ifRevision must be a whole number");
  }

  return {
    reach: async () => backend.reach,
    isOrdered: async () => true,
    async get(space, key) {
      const row = await open().get(space, key);
      return row ? storedOf(row) : null;
    },
    search: async (space, query) => open().search([...space], query),
    async list(space, options) {
      const rows = await open().list(space, {
        after: options?.after ?? (options?.newestFirst ? Number.MAX_SAFE_INTEGER : 0),
        limit: Math.max(0, Math.min(options?.limit ?? Infinity, Number.MAX_SAFE_INTEGER)),
        newestFirst: options?.newestFirst ?? false,
      });
      return rows.map(storedOf);
    },
    put: (space, key, value, options) =>
      enqueue(() => {
        const { json, terms, vector } = contentOf(value, options);
        return { op: "put", space: [...space], key, ifRevision: checked(options?.ifRevision), json, terms, vector };
      }),
    async delete(space, key, options) {
      await enqueue(() => ({ op: "delete", space: [...space], key, ifRevision: checked(options?.ifRevision) }));
    },
    async clear(space) {
      open();
      const pieces = clearInPieces([...space]);
      clearing.add(pieces);
      await pieces.finally(() => clearing.delete(pieces));
    },
    close() {
      closing ??= finish();
      return closing;
    },
  };
}

/** Offers a store for as long as its plugin lives. Its users cannot close it. */
export function provideStore(ctx: Pick<Context, "defer" | "provide">, { close, ...store }: OpenStore): void {
  ctx.defer(close);
  ctx.provide("store", store);
}

/** Names the store in a failure. It is not retryable, as the step whose result was being saved has already run. */
export function storeFailure(where: string, cause: unknown): ConclaveError {
  if (cause instanceof ConclaveError) return cause;
  const { message, code } = cause as NodeJS.ErrnoException;
  return new ConclaveError("UNAVAILABLE", `cannot use the store ${where}: ${message || code}`, {
    cause,
    retryable: false,
  });
}
