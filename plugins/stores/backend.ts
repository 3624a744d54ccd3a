import type { Context } from "../../protocol/context.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { ListOptions, Reach, Space, Store } from "../../protocol/store.js";
import { type Content, contentOf } from "./entry.js";

export type Write =
  | ({ op: "put"; space: Space; key: string; ifRevision?: number } & Content)
  | { op: "delete"; space: Space; key: string; ifRevision?: number }
  | { op: "clear"; space: Space };

/** A put's new revision, or null. */
export type Outcome = number | null;

/** What a durable store must do for itself. */
export interface Backend extends Pick<Store, "get" | "search"> {
  reach: Reach;
  list(space: Space, page: Required<ListOptions>): ReturnType<Store["list"]>;
  /** Applies the writes in order, all or none. */
  commit(writes: Write[]): Promise<Outcome[]>;
  close(): void | Promise<void>;
}

export type OpenStore = Store & { close(): Promise<void> };

type Waiter = { write: Write; resolve(outcome: Outcome): void; reject(error: unknown): void };

/** These bound how long one commit keeps other processes waiting. */
const [MAX_GROUP_WRITES, MAX_GROUP_TEXT] = [1000, 8 * 2 ** 20];

function takeGroup(waiting: Waiter[]): Waiter[] {
  let [count, text] = [0, 0];
  for (const { write } of waiting) {
    if (write.op === "put") text += write.json.length;
    if (++count === MAX_GROUP_WRITES || text > MAX_GROUP_TEXT) break;
  }
  return waiting.splice(0, count);
}

/** Makes a store that commits together the writes of one turn of the event loop, or of the previous commit's wait. */
export function storeOver(backend: Backend): OpenStore {
  const waiting: Waiter[] = [];
  let draining: Promise<void> | undefined;
  let closing: Promise<void> | undefined;

  function open(): Backend {
    if (closing) throw new ConclaveError("UNAVAILABLE", "the store is closed", { retryable: false });
    return backend;
  }

  async function drain(): Promise<void> {
    do {
      await new Promise((resolve) => setImmediate(resolve));
      const group = takeGroup(waiting);
      try {
        const outcomes = await backend.commit(group.map(({ write }) => write));
        for (const [index, { resolve }] of group.entries()) resolve(outcomes[index] ?? null);
      } catch (error) {
        for (const { reject } of group) reject(error);
      }
    } while (waiting.length);
    draining = undefined;
  }

  function add(write: Write): Promise<Outcome> {
    open();
    // Refused here, or it would fail the other writes of its group.
    if (write.op !== "clear" && write.ifRevision !== undefined && !Number.isSafeInteger(write.ifRevision)) {
      throw new ConclaveError("INVALID_INPUT", "ifRevision must be a whole number");
    }
    draining ??= drain();
    return new Promise((resolve, reject) => waiting.push({ write, resolve, reject }));
  }

  return {
    reach: async () => backend.reach,
    get: async (space, key) => open().get(space, key),
    search: async (space, query) => open().search([...space], query),
    list: async (space, options) =>
      open().list(space, {
        after: options?.after ?? (options?.newestFirst ? Number.MAX_SAFE_INTEGER : 0),
        limit: Math.max(0, Math.min(options?.limit ?? Infinity, Number.MAX_SAFE_INTEGER)),
        newestFirst: options?.newestFirst ?? false,
      }),
    put: async (space, key, value, options) =>
      add({ op: "put", space: [...space], key, ifRevision: options?.ifRevision, ...contentOf(value, options) }),
    async delete(space, key, options) {
      await add({ op: "delete", space: [...space], key, ifRevision: options?.ifRevision });
    },
    async clear(space) {
      await add({ op: "clear", space: [...space] });
    },
    close() {
      closing ??= Promise.resolve(draining).then(() => backend.close());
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
