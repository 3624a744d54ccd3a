import type { Run } from "../../../protocol/call/run.js";
import { ConclaveError } from "../../../protocol/errors.js";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import type { Pending, Wait } from "../../../protocol/plugin/waits.js";
import { asRun, isOpen, RUNS, scan } from "../records.js";
import {
  DECIDED,
  erasedName,
  type Ledger,
  type Listing,
  PENDING,
  pendingIn,
  runOf,
  SLEEPING,
  type StoredWait,
  shown,
  type Thread,
} from "./ledger.js";
import { adoptAll } from "./migration.js";

export interface ListWaitsOptions {
  /** By default, approvals and questions. */
  kind?: Wait["kind"];
  /** Who must act. Approvals are for the staff. */
  to?: "user" | "staff";
  /** Only the waits of runs that began with these agents. */
  agents?: string[];
  user?: string;
  conversation?: string;
  runId?: string;
  /** 50 by default. */
  limit?: number;
  /** The `next` of the previous page. */
  after?: string | undefined;
  newestFirst?: boolean;
}

/** `total` counts all that pass the filter, on every page. */
export type WaitPage = { waits: Wait[]; total: number; next?: string };

/** Of the waits of one conversation, the latest so many are looked at. */
const MAX_IN_CONVERSATION = 20;

type Place = { at: number; id: string; erased?: Wait };

/** Finds waits across runs. */
export class WaitLists {
  private migration: Promise<void> | undefined;

  constructor(
    private readonly openStore: () => Promise<Store>,
    private readonly ledger: Ledger,
  ) {}

  async pending(options: ListWaitsOptions): Promise<WaitPage> {
    await this.migrate();
    const { kind, user, conversation } = options;
    // A conversation's own list is short, but holds waits of every kind.
    if (user && conversation && kind) return this.page(pendingIn({ user, conversation }), options);
    return this.page(kind === "timer" ? SLEEPING : PENDING, options);
  }

  async decided(options: ListWaitsOptions): Promise<WaitPage> {
    await this.migrate();
    return this.page(DECIDED, options);
  }

  /** What one user's conversation is waiting for, timers included, oldest first. */
  async inConversation(thread: Thread): Promise<StoredWait[]> {
    const [store, space] = [await this.openStore(), pendingIn(thread)];
    const listed = await store.list(space, { limit: MAX_IN_CONVERSATION, newestFirst: true });
    const found = await Promise.all(listed.reverse().map(({ key }) => this.confirm(store, space, key)));
    return found.flatMap((wait) => wait ?? []);
  }

  /** What the other runs of this run's conversation are waiting for. A question to the staff keeps its text to them. */
  async beside({ id, user, conversation }: Run): Promise<Pending[]> {
    const store = await this.openStore();
    const others = (await this.inConversation({ user, conversation })).filter(({ runId }) => runId !== id);
    const describe = async (wait: Wait): Promise<Pending> => {
      const { kind, plugin, createdAt, dueAt } = wait;
      const run = await store.get(RUNS, wait.runId);
      const common = { kind, plugin, createdAt, dueAt, request: run && asRun(run).input };
      if (kind === "approval") return { ...common, input: wait.input };
      return kind === "question" && wait.to === "user" ? { ...common, text: wait.text } : common;
    };
    return Promise.all(others.map(describe));
  }

  /** Puts what an earlier version stored on the lists, once. */
  migrate(): Promise<void> {
    this.migration ??= this.openStore()
      .then((store) => adoptAll(store, this.ledger))
      .catch((error) => {
        this.migration = undefined;
        throw error;
      });
    return this.migration;
  }

  private async page(space: Space, options: ListWaitsOptions): Promise<WaitPage> {
    const { limit = 50, newestFirst } = options;
    if (!Number.isInteger(limit) || limit < 1) throw new ConclaveError("INVALID_INPUT", "limit must be at least 1");
    const order = (a: Place, b: Place) =>
      (a.at - b.at || (a.id < b.id ? -1 : Number(a.id > b.id))) * (newestFirst ? -1 : 1);
    const after = options.after === undefined ? undefined : placeOf(options.after);
    const store = await this.openStore();
    const ifErased = { ...options, conversation: erasedName(options.conversation) };
    const ahead: Place[] = [];
    let total = 0;
    for await (const { key: id, value } of scan(store, space, { limit: 2000 })) {
      const listing = value as Listing;
      if (!passes(id, listing, listing.erased ? ifErased : options)) continue;
      const place = { at: listing.at, id, erased: listing.erased };
      total++;
      if (!after || order(place, after) > 0) ahead.push(place);
    }
    const places = ahead.sort(order).slice(0, limit);
    const found = await Promise.all(places.map(({ id, erased }) => erased ?? this.confirm(store, space, id)));
    const waits = found.flatMap((wait) => (wait ? shown(wait) : []));
    const last = ahead.length > limit ? places.at(-1) : undefined;
    return { waits, total: total - places.length + waits.length, next: last && `${last.at}:${last.id}` };
  }

  /** A kill between two writes can leave a listing behind, which is mended here. */
  private async confirm(store: Store, space: Space, id: string): Promise<StoredWait | undefined> {
    const [found, run] = await Promise.all([this.ledger.find(id), store.get(RUNS, runOf(id))]);
    if (!found || !run) return void (await store.delete(space, id));
    const { wait } = found;
    if (space === DECIDED) return wait;
    if (wait.decision) return void (await this.ledger.list(wait));
    if (isOpen(asRun(run))) return wait;
    await this.ledger.withdraw(wait);
    // The run may have been resumed meanwhile, and found its wait still listed.
    if ((await store.get(RUNS, wait.runId))?.revision !== run.revision) await this.ledger.list(wait);
    return undefined;
  }
}

function passes(
  id: string,
  listing: Listing,
  { kind, to, agents, user, conversation, runId }: ListWaitsOptions,
): boolean {
  return (
    listing.kind === (kind ?? listing.kind) &&
    (to === undefined || to === (listing.to ?? "staff")) &&
    listing.user === (user ?? listing.user) &&
    listing.conversation === (conversation ?? listing.conversation) &&
    (runId === undefined || runId === runOf(id)) &&
    (agents?.includes(listing.agent) ?? true)
  );
}

function placeOf(cursor: string): Place {
  const [, at, id] = /^(\d+):(.+)$/s.exec(cursor) ?? [];
  if (id === undefined) throw new ConclaveError("INVALID_INPUT", 'after must be the "next" of an earlier page');
  return { at: Number(at), id };
}
