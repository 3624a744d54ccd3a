import { LISTED_RUNS, readListing, shorterListing } from "../../orchestrator/runs/listings.js";
import { asRun, RUNS, type RunRecord } from "../../orchestrator/runs/records.js";
import type { Usage } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";

export type Spent = { tokens: number; cost: number };

/**
 * A count of a user's runs since some time. `done` is what the finished ones used, which cannot change, and `others`
 * names the rest. `through` is the revision of the latest listing that it has.
 */
export type Count = { runs: number; through: number; done: Spent; others: string[] };

const NO_RUNS: Count = { runs: 0, through: 0, done: { tokens: 0, cost: 0 }, others: [] };

type Used = Pick<RunRecord, "id" | "status"> & { usage?: Usage };

export const usedBy = ({ id, status, result }: RunRecord): Used => ({ id, status, usage: result?.usage });

export function plusUsage({ tokens, cost }: Spent, { usage }: Used): Spent {
  const { inputTokens = 0, outputTokens = 0, cost: added = 0 } = usage ?? {};
  return { tokens: tokens + inputTokens + outputTokens, cost: cost + added };
}

/** What the runs that started from `since` on have used. It reads only those that `earlier` has not settled. */
export async function countRuns(
  store: Store,
  owner: { user: string; conversation?: string },
  since: number,
  earlier = NO_RUNS,
): Promise<{ spent: Spent; count: Count }> {
  const count: Count = { ...earlier, others: [] };
  const known = await Promise.all(earlier.others.map((id) => store.get(RUNS, id)));
  const runs = known.flatMap((stored) => (stored ? usedBy(asRun(stored)) : []));
  const listing = await shorterListing(store, LISTED_RUNS, owner);
  for await (const listed of readListing(store, LISTED_RUNS, listing, { newestFirst: true })) {
    const run = asRun(listed);
    if (listed.revision <= earlier.through) break;
    count.through = Math.max(count.through, listed.revision);
    if (run.user !== owner.user || run.conversation !== (owner.conversation ?? run.conversation)) continue;
    // A user's runs are listed in the order in which they started.
    if (run.startedAt < since) break;
    count.runs++;
    runs.push(usedBy(run));
  }
  const others = runs.filter(({ status }) => status !== "done");
  count.done = runs.filter(({ status }) => status === "done").reduce(plusUsage, count.done);
  count.others = others.map(({ id }) => id);
  return { spent: others.reduce(plusUsage, count.done), count };
}
