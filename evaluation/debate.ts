import { type Answer, answerKey, answerReader } from "../agents/debate/answer.js";
import type { DebateConfig } from "../agents/debate/config.js";
import type { DebateDetails, Turn } from "../agents/debate/details.js";
import { rankSeats, Vote } from "../agents/debate/vote.js";
import type { Json } from "../protocol/json.js";
import type { Result } from "../protocol/plugin/context.js";
import type { Marker } from "./marking.js";
import type { Runner, Trial } from "./runner.js";
import { type Difference, difference, type Score, score } from "./statistics.js";

export type Comparison = {
  /** Each member's answer before it has seen any other. */
  members: (Score & { name: string; abstained: number })[];
  /** The majority of those answers. */
  vote: Score;
  versusVote: Difference;
  versusBest: Difference & { name: string };
  ties: number;
  /** Calls that only this comparison needed, to members that early stopping had skipped. */
  extraCalls: number;
};

/** The turns of one round, or of the one that decided, in the order of the seats' ranks. */
export function turnsOf({ details }: Result, round?: number): Turn[] {
  const { transcript = [], rounds, decidedIn } = details as Partial<DebateDetails>;
  return transcript.filter((turn) => turn.round === (round ?? decidedIn ?? rounds));
}

export function answerOf({ answer }: Turn): Answer | undefined {
  return answer === null ? undefined : { key: answerKey(answer), value: answer };
}

/** Compares the debate with its cheaper alternatives: each member alone, and a plain vote. */
export async function compare(
  runner: Runner,
  config: DebateConfig,
  { trials, marks, mark }: { trials: Trial[]; marks: boolean[]; mark: Marker },
): Promise<Comparison> {
  const seats = rankSeats(config.members, config.weights);
  const reader = answerReader(config.extract);
  let extraCalls = 0;
  const ballots = await runner.map("Comparing", trials, async ({ input, problem, result }) => {
    const turns = turnsOf(result, 1);
    const answers: (Answer | undefined)[] = [];
    for (const [rank, { member, index }] of seats.entries()) {
      const turn = turns[rank];
      if (turn) answers[index] = answerOf(turn);
      if (turn || problem) continue;
      extraCalls++;
      const reply = await runner.run(member, input);
      answers[index] = reply.ok ? await reader.run({ reply: reply.output, question: input }) : undefined;
    }
    return answers;
  });

  const markAll = (pick: (answers: (Answer | undefined)[]) => Json | undefined) =>
    ballots.map((answers, row) => {
      const answer = pick(answers);
      return answer !== undefined && mark(answer, trials[row] as Trial);
    });
  const equalSeats = rankSeats(config.members);
  const voteMarks = markAll((answers) => {
    const vote = new Vote(equalSeats);
    for (const { index } of equalSeats) vote.cast(answers[index]);
    return vote.tally()[0]?.answer;
  });
  const memberMarks = config.members.map((_, index) => markAll((answers) => answers[index]?.value));
  const members = config.members.map((name, index, all) => ({
    name: all.indexOf(name) === all.lastIndexOf(name) ? name : `${name} #${index + 1}`,
    ...score(memberMarks[index] as boolean[]),
    abstained: ballots.filter((answers) => !answers[index]).length,
  }));
  const best = members.reduce((a, b) => (b.correct > a.correct ? b : a));
  return {
    members,
    vote: score(voteMarks),
    versusVote: difference(marks, voteMarks),
    versusBest: { name: best.name, ...difference(marks, memberMarks[members.indexOf(best)] as boolean[]) },
    ties: trials.filter(({ result }) => result.details.tie === true).length,
    extraCalls,
  };
}
