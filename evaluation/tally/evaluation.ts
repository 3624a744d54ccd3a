import { formatCell } from "../../plugins/report/format.js";
import type { Marker } from "../../plugins/scorers/answer.js";
import type { Fit } from "../fit.js";
import { corrected, type Difference, Paired } from "../statistics.js";
import type { Subject } from "../subjects.js";
import type { EvaluatedRow, EvaluateOptions } from "../types.js";
import { type AgentResult, AgentTally } from "./agent.js";
import type { BaselineResult } from "./baseline.js";
import { describeFailures, isBroken } from "./members.js";

/** What `eval --json` prints. The fields of an agent's result are those of the first agent. */
export type Evaluation = AgentResult & {
  rows: number;
  trials: number;
  /** Present if there are several. `versusFirst` is absent from the first. */
  agents?: (AgentResult & { versusFirst?: Difference })[];
  fit?: Fit;
  baseline?: BaselineResult[];
  /** Whether it meets `min` and the baseline. `problems` says why not. */
  passed: boolean;
  problems: string[];
  /** The file with every row, if there is one. */
  out?: string;
};

/** Sums up all agents, and compares the others with the first. */
export class Tally {
  private readonly agents: { name: string; own: AgentTally; versusFirst: Paired }[];

  constructor(subjects: Subject[], mark: Marker, trials: number, options: EvaluateOptions) {
    this.agents = subjects.map((subject) => ({
      name: subject.name,
      own: new AgentTally(subject, mark, trials, options),
      versusFirst: new Paired(),
    }));
  }

  /** Takes the rows of one case. */
  add(rows: EvaluatedRow[]): void {
    let first: EvaluatedRow[] | undefined;
    for (const { name, own, versusFirst } of this.agents) {
      const trials = rows.filter(({ agent }) => agent === name);
      own.add(trials);
      const marks = first?.map(({ correct }) => correct);
      if (marks) {
        versusFirst.add(
          trials.map(({ correct }, i) => [correct, marks[i] ?? null]),
          trials[0]?.conversation,
        );
      }
      first ??= trials;
    }
  }

  result(): NonNullable<Evaluation["agents"]> {
    const differences = corrected(this.agents.slice(1).map(({ versusFirst }) => versusFirst.difference()));
    return this.agents.map(({ own }, i) => ({ ...own.result(), versusFirst: differences[i - 1] }));
  }
}

/** The reasons to fail a build. */
export function problemsOf(agents: AgentResult[], baseline: BaselineResult[] = [], min?: number): string[] {
  const percent = (share: number) => formatCell(share, "percent");
  return agents.flatMap(({ agent, accuracy, correct, total, failed, unscored, scorers, failingMembers = [] }) => {
    const gate = baseline.find((each) => each.agent === agent);
    const broken = scorers.find(({ firstError }) => firstError);
    const problems = [
      min === undefined && !gate && failed > 0 && `${failed} of ${total} rows failed`,
      min !== undefined && accuracy < min && `${correct} of ${total} correct is below the minimum of ${percent(min)}`,
      broken &&
        `${unscored} of ${total + unscored} rows have no score, as ${broken.name} failed: ${broken.firstError?.message}`,
      ...failingMembers.map((member) => isBroken(member, total + unscored) && describeFailures(member)),
      gate?.matched === 0 && "no row has the input and the expected value of a row in the baseline",
      gate?.regressed && `${percent(-gate.change)} below the baseline: ${gate.lost} lost and ${gate.gained} gained`,
    ];
    return problems.flatMap((problem) => (problem ? [agents.length > 1 ? `${agent}: ${problem}` : problem] : []));
  });
}
