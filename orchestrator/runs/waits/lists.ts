import { ConclaveError } from "../../../protocol/errors.js";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import type { Wait } from "../../../protocol/plugin/waits.js";
import { asRun, isOpen, RUNS, type Subject, scan } from "../records.js";
import { DECIDED, type Ledger, type Listing, PENDING, pendingIn, runOf, SLEEPING, shown } from "./ledger.js";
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
  /** 50 by default. */
  limit?: number;
  /** The `next` of the previous page. */
  after?: string;
  newestFirst?: boolean;
}

/** `total` counts all that pass the filter, on every page. */
export type WaitPage = { waits: Wait[]; total: number; next?: string };

type Place = { at: number; id: string };

/** Finds waits across runs. */
export class WaitLists {
  private migration: Promise<void> | undefined;

  constructor(
    private readonly openStore: () => Promise<Store>,
    private readonly ledger: Ledger,
  ) {}

  async pending(options: ListWaitsOptions): Promise<WaitPage> {
    await this.migrate();
    return this.page(options.kind === "timer" ? SLEEPING : PENDING, options);
  }

  async decided(options: ListWaitsOptions): Promise<WaitPage> {
    await this.migrate();
    return this.page(DECIDED, options);
  }

  /** What one user's conversation is waiting for, timers included, oldest first. */
  async inConversation(conversation: Subject): Promise<Wait[]> {
    await this.migrate();
    return (await this.page(pendingIn(conversation), {})).waits;
  }

  private migrate(): Promise<void> {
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
    const ahead: Place[] = [];
    let total = 0;
    for await (const { key: id, value } of scan(store, space, { limit: 2000 })) {
      if (!passes(value as Listing, options)) continue;
      const place = { at: (value as Listing).at, id };
      total++;
      if (!after || order(place, after) > 0) ahead.push(place);
    }
    const places = ahead.sort(order).slice(0, limit);
    const found = await Promise.all(places.map(({ id }) => this.confirm(store, space, id)));
    const waits = found.flatMap((wait) => wait ?? []);
    const last = ahead.length > limit ? places.at(-1) : undefined;
    return { waits, total: total - places.length + waits.length, next: last && `${last.at}:${last.id}` };
  }

  /** A kill between two writes can leave a listing behind, which is mended here. */
  private async confirm(store: Store, space: Space, id: string): Promise<Wait | undefined> {
    const [found, run] = await Promise.all([this.ledger.find(id), store.get(RUNS, runOf(id))]);
    if (!found || !run) return void (await store.delete(space, id));
    const { wait } = found;
    if (space === DECIDED) return shown(wait);
    if (wait.decision) return void (await this.ledger.list(wait));
    if (isOpen(asRun(run))) return shown(wait);
    await this.ledger.withdraw(wait);
    // The run may have been resumed meanwhile, and found its wait still listed.
    if ((await store.get(RUNS, wait.runId))?.revision !== run.revision) await this.ledger.list(wait);
    return undefined;
  }
}

function passes(listing: Listing, { kind, to, agents, user, conversation }: ListWaitsOptions): boolean {
  return (
    listing.kind === (kind ?? listing.kind) &&
    (to === undefined || to === (listing.to ?? "staff")) &&
    listing.user === (user ?? listing.user) &&
    listing.conversation === (conversation ?? listing.conversation) &&
    (agents?.includes(listing.agent) ?? true)
  );
}

function placeOf(cursor: string): Place {
  const [, at, id] = /^(\d+):(.+)$/s.exec(cursor) ?? [];
  if (id === undefined) throw new ConclaveError("INVALID_INPUT", 'after must be the "next" of an earlier page');
  return { at: Number(at), id };
}
