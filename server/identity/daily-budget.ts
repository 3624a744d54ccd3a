import type { Conclave, ConversationId, RunRecord } from "../../index.js";
import { openingRun } from "../../orchestrator/runs/opening.js";
import { tighter } from "../../protocol/call/budget.js";
import type { Budget } from "../../protocol/plugin/context.js";
import { conversationSpace } from "../../protocol/plugin/store.js";
import { HttpError } from "../errors.js";
import type { Caller } from "./caller.js";

const DAY = 86_400_000;
const KEY = "deleted";

type Spent = { tokens: number; cost: number };

const today = (): number => Math.floor(Date.now() / DAY) * DAY;
/** No plugin's name holds `#`, and no conversation's id is empty, so only forgetting the user clears this. */
const spaceOf = (user: string) => conversationSpace({ user }, "#budget");

/**
 * What a customer may still use today. It is read from the records of their runs, so it holds for every process, and
 * counts a queued, resumed or repeated run once.
 */
export class DailyBudget {
  constructor(private readonly app: Conclave) {}

  appliesTo({ role }: Caller): boolean {
    return role === "customer" && this.app.auth?.limits.daily !== undefined;
  }

  /** The budget of the user's next run. Throws if nothing is left. */
  async remaining(user: string): Promise<Budget> {
    const { tokens = Infinity, cost = Infinity } = this.app.auth?.limits.daily ?? {};
    const [recorded, { deleted }] = await Promise.all([this.spentToday({ user }), this.deletedToday(user)]);
    const left = { tokens: tokens - recorded.tokens - deleted.tokens, cost: cost - recorded.cost - deleted.cost };
    if (left.tokens > 0 && left.cost > 0) return tighter(this.app.budget ?? {}, left);
    throw new HttpError(429, "BUDGET_EXCEEDED", "you have used today's budget; it starts again at midnight UTC");
  }

  /** Notes what a conversation has used today, so that deleting it gives nothing back. */
  async carryOver({ user, conversation }: ConversationId): Promise<void> {
    if (user === undefined || !this.app.auth?.limits.daily) return;
    const spent = await this.spentToday({ user, conversation });
    const opening = await openingRun(await this.app.store(), conversation);
    if (opening?.user === user && opening.startedAt >= today()) addUsage(spent, opening);
    const { tokens, cost } = spent;
    for (let written: number | null = null; written === null; ) {
      const { deleted, ifRevision } = await this.deletedToday(user);
      const sum = { day: today(), tokens: deleted.tokens + tokens, cost: deleted.cost + cost };
      written = await (await this.app.store()).put(spaceOf(user), KEY, sum, { ifRevision });
    }
  }

  private async deletedToday(user: string): Promise<{ deleted: Spent; ifRevision: number }> {
    const stored = await (await this.app.store()).get(spaceOf(user), KEY);
    const sum = stored?.value as (Spent & { day: number }) | undefined;
    return { deleted: sum?.day === today() ? sum : { tokens: 0, cost: 0 }, ifRevision: stored?.revision ?? 0 };
  }

  private async spentToday(owner: { user: string; conversation?: string }): Promise<Spent> {
    const spent = { tokens: 0, cost: 0 };
    let after: number | undefined;
    do {
      const page = await this.app.runs.list({ ...owner, after, limit: 20 });
      for (const run of page.runs) {
        // A user's runs are listed in the order in which they started.
        if (run.startedAt < today()) return spent;
        addUsage(spent, run);
      }
      after = page.next;
    } while (after !== undefined);
    return spent;
  }
}

function addUsage(spent: Spent, { result }: RunRecord): void {
  const { inputTokens = 0, outputTokens = 0, cost = 0 } = result?.usage ?? {};
  spent.tokens += inputTokens + outputTokens;
  spent.cost += cost;
}
