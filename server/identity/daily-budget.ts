import type { Conclave, ConversationId } from "../../index.js";
import { openingRun } from "../../orchestrator/runs/opening.js";
import { tighter } from "../../protocol/call/budget.js";
import type { Budget } from "../../protocol/plugin/context.js";
import { conversationSpace } from "../../protocol/plugin/store.js";
import { HttpError } from "../errors.js";
import type { Caller } from "./caller.js";
import { type Count, countRuns, plusUsage, type Spent, usedBy } from "./day-spend.js";

const DAY = 86_400_000;
const KEY = "deleted";

/** A user with this many runs today has their count kept, so that a request reads only the runs since. */
const MANY_RUNS = 20;
/** Milliseconds after which all are counted afresh, which notices the runs that an operator or retention has deleted. */
const RECOUNT = 60_000;

const today = (): number => Math.floor(Date.now() / DAY) * DAY;
/** No plugin's name holds `#`, and no conversation's id is empty, so only forgetting the user clears this. */
const spaceOf = (user: string) => conversationSpace({ user }, "#budget");

/**
 * What a customer may still use today. It is read from the records of their runs, so it holds for every process, and
 * counts a queued, resumed or repeated run once.
 */
export class DailyBudget {
  /** By user. `basis` names the day and the deletions that a count holds for. */
  private counts = new Map<string, { basis: string; count: Count }>();
  private countedSince = Date.now();

  constructor(private readonly app: Conclave) {}

  appliesTo({ role }: Caller): boolean {
    return role === "customer" && this.app.auth?.limits.daily !== undefined;
  }

  /** The budget of the user's next run. Throws if nothing is left. */
  async remaining(user: string): Promise<Budget> {
    const { tokens = Infinity, cost = Infinity } = this.app.auth?.limits.daily ?? {};
    const before = await this.deletedToday(user);
    const recorded = await this.spentToday(user, before.ifRevision);
    // What is deleted during the count is carried over first, so it is in one sum or the other.
    const { deleted } = await this.deletedToday(user);
    const left = { tokens: tokens - recorded.tokens - deleted.tokens, cost: cost - recorded.cost - deleted.cost };
    if (left.tokens > 0 && left.cost > 0) return tighter(this.app.budget ?? {}, left);
    throw new HttpError(429, "BUDGET_EXCEEDED", "you have used today's budget; it starts again at midnight UTC");
  }

  /** Notes what a conversation has used today, so that deleting it gives nothing back. */
  async carryOver({ user, conversation }: ConversationId): Promise<void> {
    if (user === undefined || !this.app.auth?.limits.daily) return;
    const store = await this.app.store();
    const { spent } = await countRuns(store, { user, conversation }, today());
    const opening = await openingRun(store, conversation);
    const { tokens, cost } =
      opening?.user === user && opening.startedAt >= today() ? plusUsage(spent, usedBy(opening)) : spent;
    for (let written: number | null = null; written === null; ) {
      const { deleted, ifRevision } = await this.deletedToday(user);
      const sum = { day: today(), tokens: deleted.tokens + tokens, cost: deleted.cost + cost };
      written = await store.put(spaceOf(user), KEY, sum, { ifRevision });
    }
  }

  private async deletedToday(user: string): Promise<{ deleted: Spent; ifRevision: number }> {
    const stored = await (await this.app.store()).get(spaceOf(user), KEY);
    const sum = stored?.value as (Spent & { day: number }) | undefined;
    return { deleted: sum?.day === today() ? sum : { tokens: 0, cost: 0 }, ifRevision: stored?.revision ?? 0 };
  }

  private async spentToday(user: string, deletions: number): Promise<Spent> {
    if (Date.now() - this.countedSince > RECOUNT) [this.counts, this.countedSince] = [new Map(), Date.now()];
    const [{ counts }, since] = [this, today()];
    const [basis, kept] = [`${since} ${deletions}`, counts.get(user)];
    const earlier = kept?.basis === basis ? kept.count : undefined;
    const { spent, count } = await countRuns(await this.app.store(), { user }, since, earlier);
    if (count.runs >= MANY_RUNS) counts.set(user, { basis, count });
    return spent;
  }
}
