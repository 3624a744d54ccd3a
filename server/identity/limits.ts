import { CustomerLimits } from "../../config/auth.js";
import type { Conclave } from "../../index.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Dispose } from "../../protocol/plugin/context.js";
import type { Caller } from "./caller.js";

const MINUTE = 60_000;
const DEFAULTS = CustomerLimits.parse({});
/** The conversations that one customer may follow at once, as from several tabs. */
const MAX_FOLLOWED = 16;

type Rate = "requestsPerMinute" | "runsPerMinute";
/** For each rate, the time at which the customer's whole allowance will be free again. */
type Account = Record<Rate, number> & { runs: number; followed: number };

/** Holds each customer to their share of this process. Staff and the operator have no limits. */
export class Limits {
  private readonly accounts = new Map<string, Account>();
  private nextSweep = 0;

  constructor(private readonly app: Conclave) {}

  private get settings(): CustomerLimits {
    return this.app.auth?.limits ?? DEFAULTS;
  }

  countRequest(caller: Caller): void {
    const account = this.accountOf(caller);
    if (account) this.spend(account, "requestsPerMinute");
  }

  /** Counts a run until the returned function is called. */
  holdRun(caller: Caller): Dispose | undefined {
    const account = this.accountOf(caller);
    if (!account) return undefined;
    const { runsAtOnce } = this.settings;
    if (account.runs >= runsAtOnce) throw limited(`${runsAtOnce} runs at once`);
    this.spend(account, "runsPerMinute");
    account.runs++;
    return () => account.runs--;
  }

  holdFollower(caller: Caller): Dispose | undefined {
    const account = this.accountOf(caller);
    if (!account) return undefined;
    if (account.followed >= MAX_FOLLOWED) throw limited(`${MAX_FOLLOWED} conversations followed at once`);
    account.followed++;
    return () => account.followed--;
  }

  /** A minute's allowance may be used at once, and comes back evenly. */
  private spend(account: Account, rate: Rate): void {
    const [now, allowance] = [Date.now(), this.settings[rate]];
    const freeAt = Math.max(account[rate], now) + MINUTE / allowance;
    const wait = Math.round(freeAt - now - MINUTE);
    if (wait > 0) throw limited(`${allowance} ${rate === "runsPerMinute" ? "runs" : "requests"} a minute`, wait);
    account[rate] = freeAt;
  }

  private accountOf({ role, user }: Caller): Account | undefined {
    if (role !== "customer" || user === undefined) return undefined;
    this.sweepIfDue();
    const account = this.accounts.get(user) ?? { requestsPerMinute: 0, runsPerMinute: 0, runs: 0, followed: 0 };
    this.accounts.set(user, account);
    return account;
  }

  private sweepIfDue(): void {
    const now = Date.now();
    if (now < this.nextSweep) return;
    this.nextSweep = now + MINUTE;
    for (const [user, { requestsPerMinute, runsPerMinute, runs, followed }] of this.accounts) {
      if (runs + followed === 0 && Math.max(requestsPerMinute, runsPerMinute) < now) this.accounts.delete(user);
    }
  }
}

function limited(limit: string, retryAfter?: number): ConclaveError {
  return new ConclaveError("RATE_LIMITED", `you have reached the limit of ${limit}`, { retryAfter });
}
