import { ConclaveError } from "../errors.js";
import type { Budget, Spend } from "../plugin/context.js";

const KEYS = ["steps", "tokens", "cost"] as const;

/** A call, as far as its budget goes. */
type Account = { to: string; budget?: Budget; spent?: Readonly<Required<Spend>>; parent?: Account };

function usedBy({ spent }: Account): Required<Budget> {
  const { steps = 0, inputTokens = 0, outputTokens = 0, cost = 0 } = spent ?? {};
  return { steps, tokens: inputTokens + outputTokens, cost };
}

/** Why a call must stop, now that `spender` has added `spend` to it. */
export function breachOf(account: Account, spend: Spend, spender: string): ConclaveError | undefined {
  const { to, budget } = account;
  if (!budget) return undefined;
  const used = usedBy(account);
  const key = KEYS.find((each) => used[each] > (budget[each] ?? Infinity));
  if (key) {
    const excess = `${key} reached ${used[key]}, and the limit is ${budget[key]}`;
    return new ConclaveError("BUDGET_EXCEEDED", `"${to}" passed its budget: ${excess}`);
  }
  const isUnpriced = spend.cost === undefined && Boolean(spend.inputTokens || spend.outputTokens);
  if (!isUnpriced || budget.cost === undefined) return undefined;
  const problem = `"${to}" has a cost budget, but "${spender}" reports tokens with no cost`;
  return new ConclaveError("INVALID_CONFIG", `${problem}; set its prices, to {} if it is free`);
}

export function tighter(a: Budget, b: Budget): Budget {
  const least: Budget = {};
  for (const key of KEYS) {
    const limit = Math.min(a[key] ?? Infinity, b[key] ?? Infinity);
    if (limit < Infinity) least[key] = limit;
  }
  return least;
}

/** The tightest of the budgets above a call, less what each has spent, so that another process stops at the same step. */
export function budgetLeft(call: Account): Budget | undefined {
  let left: Budget | undefined;
  for (let above: Account | undefined = call; above; above = above.parent) {
    const { budget } = above;
    if (!budget) continue;
    const used = usedBy(above);
    const rest = KEYS.map((key) => [key, Math.max(0, (budget[key] ?? Infinity) - used[key])]);
    left = tighter(left ?? {}, Object.fromEntries(rest));
  }
  return left;
}
