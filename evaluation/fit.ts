import { stringify } from "yaml";
import type { DebateConfig } from "../agents/debate/config.js";
import { digest } from "../orchestrator/dispatch/journal/keys.js";
import type { Marker } from "../plugins/scorers/answer.js";
import { canonicalJson } from "../protocol/json.js";
import { asAnswer, turnsOf } from "./debate.js";
import { type Dispute, fitWeights } from "./logit.js";
import { type Outline, runStage, type StageDeps } from "./run/stage.js";
import { groupBy } from "./statistics.js";
import type { Attempt, Case } from "./types.js";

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
export async function fit(deps: StageDeps, agent: string, config: DebateConfig, outline: Outline): Promise<Fit> {
  const { runner, folder, scorers } = deps;
  await runner.app.configure(agent, { config: { ...config, earlyStop: false } });
  const names = [...new Set(config.members)];
  const [disputes, seen]: [Dispute[], Set<string>] = [[], new Set()];
  const keyOf = ({ input }: Pick<Case, "input">) => digest(canonicalJson(input));
  let [calls, overlap] = [0, 0];
  await runStage({ ...deps, subjects: deps.subjects.slice(0, 1) }, "fit", outline, (rows) => {
    for (const row of rows) {
      const dispute = disputeOf(row, names, scorers.mark);
      if (dispute) disputes.push(dispute);
      if (row.latency !== undefined) seen.add(keyOf(row));
      calls += row.calls;
    }
  });
  const learnt = fitWeights(disputes, names.length).map((weight) => Number(weight.toFixed(3)));
  const ranked = names.map((name, i) => [name, learnt[i] as number] as const);
  const weights = Object.fromEntries(ranked.sort((a, b) => b[1] - a[1]));

  const settings = { decide: "weighted", earlyStop: true, weights };
  await runner.app.configure(agent, { config: { ...config, ...settings } });
  for await (const each of folder.cases<Case>("rows")) if (!each.problem && seen.has(keyOf(each))) overlap++;
  return { weights, yaml: stringify(settings), rows: outline.total, disputes: disputes.length, overlap, calls };
}

function disputeOf(attempt: Attempt, names: string[], mark: Marker): Dispute | undefined {
  const turns = turnsOf(attempt).filter(({ answer }) => answer !== null);
  const groups = [...groupBy(turns, ({ answer }) => asAnswer(answer)?.key).values()];
  const right = groups.find(([turn]) => turn && mark(turn.answer, attempt));
  if (!right || groups.length < 2) return undefined;
  const rightFirst = [right, ...groups.filter((group) => group !== right)];
  return rightFirst.map((group) => group.map(({ member }) => names.indexOf(member)));
}
