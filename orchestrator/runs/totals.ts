import type { RunRecord } from "./records.js";
import { routeOf } from "./route.js";

export const DAY = 86_400_000;
/** Durations are counted in buckets that each end a tenth later than the one before. */
const GROWTH = 1.1;

/** Counts by name, such as `runs`, `route:billing` or `latency:42`. Two tallies are joined by adding. */
export type Tally = Record<string, number>;
/** By `<day number> <agent>`. */
export type Tallies = Record<string, Tally>;

/** Milliseconds, at most a tenth above the true figures. */
export type Percentiles = { p50: number; p95: number };

/** The runs that started on one day. */
export type DayTotals = {
  /** Such as 2026-03-01, in UTC. */
  day: string;
  runs: number;
  failures: number;
  /** The runs that each agent took from a router. */
  routes: Record<string, number>;
  fallbacks: number;
  /** The runs that have paused, whether or not they still wait. */
  waits: number;
  /** How long the runs that went on had waited. */
  waitTime?: Percentiles;
  /** Of the runs that are done, without their waits. */
  latency?: Percentiles;
  inputTokens: number;
  outputTokens: number;
  cost: number;
};

const bucketOf = (ms: number): number => Math.ceil(Math.log(Math.max(1, ms)) / Math.log(GROWTH));

export function count(tallies: Tallies, run: RunRecord): void {
  const { agent, status, startedAt, endedAt = startedAt, waited, idle = 0, result } = run;
  const key = `${Math.floor(startedAt / DAY)} ${agent}`;
  tallies[key] ??= {};
  const tally = tallies[key];
  const add = (name: string, amount = 1) => {
    if (amount) tally[name] = (tally[name] ?? 0) + amount;
  };
  const route = routeOf(run);
  add("runs");
  if (status === "failed") add("failures");
  if (route?.agent) add(`route:${route.agent}`);
  if (route?.by === "fallback") add("fallbacks");
  if (status === "paused" || waited !== undefined) add("waits");
  if (waited !== undefined) add(`waitTime:${bucketOf(waited)}`);
  if (status === "done") add(`latency:${bucketOf(endedAt - startedAt - (waited ?? 0) - idle)}`);
  for (const name of ["inputTokens", "outputTokens", "cost"] as const) add(name, result?.usage[name] ?? 0);
}

/** Adds up tallies into days, keeping to those that `isWanted`. */
export class Totals {
  private readonly days = new Map<number, Map<string, number>>();

  constructor(private readonly isWanted: (dayStart: number, agent: string) => boolean) {}

  add(tallies: Tallies): void {
    for (const [key, tally] of Object.entries(tallies)) {
      const dayStart = Number.parseInt(key, 10) * DAY;
      if (!this.isWanted(dayStart, key.slice(key.indexOf(" ") + 1))) continue;
      const sums = this.days.get(dayStart) ?? new Map<string, number>();
      for (const name in tally) sums.set(name, (sums.get(name) ?? 0) + (tally[name] as number));
      this.days.set(dayStart, sums);
    }
  }

  /** Oldest first. */
  byDay(): DayTotals[] {
    return [...this.days].sort(([a], [b]) => a - b).map(([dayStart, sums]) => summarize(dayStart, sums));
  }
}

function summarize(dayStart: number, sums: Map<string, number>): DayTotals {
  const sum = (name: string) => sums.get(name) ?? 0;
  const under = (prefix: string) =>
    [...sums].flatMap(([name, n]): [string, number][] =>
      name.startsWith(prefix) ? [[name.slice(prefix.length), n]] : [],
    );
  return {
    day: new Date(dayStart).toISOString().slice(0, 10),
    ...{ runs: sum("runs"), failures: sum("failures"), fallbacks: sum("fallbacks"), waits: sum("waits") },
    routes: Object.fromEntries(under("route:")),
    waitTime: percentiles(under("waitTime:")),
    latency: percentiles(under("latency:")),
    ...{ inputTokens: sum("inputTokens"), outputTokens: sum("outputTokens"), cost: sum("cost") },
  };
}

function percentiles(buckets: [string, number][]): Percentiles | undefined {
  if (buckets.length === 0) return undefined;
  buckets.sort(([a], [b]) => Number(a) - Number(b));
  const total = buckets.reduce((sum, [, n]) => sum + n, 0);
  const at = (share: number) => {
    let below = 0;
    const reached = buckets.find(([, n]) => {
      below += n;
      return below >= share * total;
    });
    return Math.floor(GROWTH ** Number(reached?.[0]));
  };
  return { p50: at(0.5), p95: at(0.95) };
}
