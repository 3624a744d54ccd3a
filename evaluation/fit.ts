import { stringify } from "yaml";
import type { DebateConfig } from "../agents/debate/config.js";
import { canonicalJson } from "../protocol/json.js";
import type { Case } from "./cases.js";
import { answerOf, turnsOf } from "./debate.js";
import { type Dispute, fitWeights } from "./logit.js";
import type { Marker } from "./marking.js";
import type { Runner, Trial } from "./runner.js";
import { groupBy } from "./statistics.js";

export type Fit = {
  weights: Record<string, number>;
  /** The settings to paste into the debate. */
  yaml: string;
  rows: number;
  /** The number of rows on which the members disagreed and one was right. Only these rows affect the weights. */
  disputes: number;
  /** Scored rows whose input is among the fitted rows too, which flatters the score. */
  overlap: number;
  calls: number;
};

/** Learns the weights from the members' last answers, and leaves the debate using them with early stopping. */
export async function fit(
  runner: Runner,
  { agent, config, mark }: { agent: string; config: DebateConfig; mark: Marker },
  { fitted, scored }: { fitted: Case[]; scored: Case[] },
): Promise<Fit> {
  await runner.app.configure(agent, { config: { ...config, earlyStop: false } });
  const { trials, calls } = await runner.runCases("Fitting", agent, fitted);
  const names = [...new Set(config.members)];
  const disputes = trials.map((trial) => disputeOf(trial, names, mark)).filter((dispute) => dispute !== undefined);
  const learnt = fitWeights(disputes, names.length).map((weight) => Number(weight.toFixed(3)));
  const ranked = names.map((name, i) => [name, learnt[i] as number] as const);
  const weights = Object.fromEntries(ranked.sort((a, b) => b[1] - a[1]));

  const settings = { decide: "weighted", earlyStop: true, weights };
  await runner.app.configure(agent, { config: { ...config, ...settings } });
  const inputsOf = (cases: Case[]) => cases.filter(({ problem }) => !problem).map(({ input }) => canonicalJson(input));
  const seen = new Set(inputsOf(fitted));
  const overlap = inputsOf(scored).filter((input) => seen.has(input)).length;
  return { weights, yaml: stringify(settings), rows: fitted.length, disputes: disputes.length, overlap, calls };
}

function disputeOf(trial: Trial, names: string[], mark: Marker): Dispute | undefined {
  const turns = turnsOf(trial.result).filter(({ answer }) => answer !== null);
  const groups = [...groupBy(turns, (turn) => answerOf(turn)?.key).values()];
  const right = groups.find(([turn]) => turn && mark(turn.answer, trial));
  if (!right || groups.length < 2) return undefined;
  const rightFirst = [right, ...groups.filter((group) => group !== right)];
  return rightFirst.map((group) => group.map(({ member }) => names.indexOf(member)));
}
