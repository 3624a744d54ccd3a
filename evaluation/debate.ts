import { type Answer, answerKey, answerReader } from "../agents/debate/answer.js";
import type { DebateConfig } from "../agents/debate/config.js";
import type { DebateDetails, Turn } from "../agents/debate/details.js";
import { rankSeats, Vote } from "../agents/debate/vote.js";
import type { Marker } from "../plugins/scorers/answer.js";
import type { Json } from "../protocol/json.js";
import type { Runner } from "./run/runner.js";
import { type Difference, Paired, Rate, type Score } from "./statistics.js";
import type { Attempt, EvaluatedRow, MemberCall } from "./types.js";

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
export function turnsOf({ details }: Attempt, round?: number): Turn[] {
  const { transcript = [], rounds, decidedIn } = details as Partial<DebateDetails>;
  return transcript.filter((turn) => turn.round === (round ?? decidedIn ?? rounds));
}

export function asAnswer(answer: Json = null): Answer | undefined {
  return answer === null ? undefined : { key: answerKey(answer), value: answer };
}

/** Each member's first answer. A member whom the debate did not ask is asked now. */
export async function firstAnswers(
  runner: Runner,
  config: DebateConfig,
  attempt: Attempt,
): Promise<Attempt["members"]> {
  const { input, runId, latency } = attempt;
  const turns = turnsOf(attempt, 1);
  const answers: Json[] = config.members.map(() => null);
  const extraTurns: MemberCall[] = [];
  for (const [rank, { member, index }] of rankSeats(config.members, config.weights).entries()) {
    answers[index] = turns[rank]?.answer ?? null;
    if (turns[rank] || latency === undefined) continue;
    const reply = await runner.run(member, input, `${runId}.member.${index + 1}`);
    if (!reply.ok) {
      extraTurns.push({ member, error: reply.error });
      continue;
    }
    answers[index] = (await answerReader(config.extract).run({ reply: reply.output, question: input }))?.value ?? null;
    extraTurns.push({ member, answer: answers[index] });
  }
  return { answers, extraTurns };
}

/** A cheaper alternative to the debate. */
class Rival {
  readonly rate = new Rate();
  readonly versus = new Paired();
  abstained = 0;

  add(rows: EvaluatedRow[], mark: Marker, answerOf: (answers: Json[]) => Json | undefined): void {
    const marks = rows.map((row) => {
      const answer = answerOf(row.members?.answers ?? []) ?? null;
      if (answer === null) this.abstained++;
      return answer !== null && mark(answer, row);
    });
    const conversation = rows[0]?.conversation;
    this.rate.add(marks, conversation);
    this.versus.add(
      rows.map(({ correct }, i) => [correct, marks[i] ?? null]),
      conversation,
    );
  }
}

/** Compares a debate with each member alone, and with their plain vote. */
export class DebateTally {
  private readonly members: Rival[];
  private readonly vote = new Rival();
  private ties = 0;
  private extraCalls = 0;
  private hasAnswers = true;

  constructor(
    private readonly names: string[],
    private readonly mark: Marker,
  ) {
    this.members = names.map(() => new Rival());
  }

  add(rows: EvaluatedRow[]): void {
    const seats = rankSeats(this.names);
    for (const [index, member] of this.members.entries()) member.add(rows, this.mark, (answers) => answers[index]);
    this.vote.add(rows, this.mark, (answers) => {
      const vote = new Vote(seats);
      for (const { index } of seats) vote.cast(asAnswer(answers[index]));
      return vote.tally()[0]?.answer;
    });
    for (const { details, members } of rows) {
      this.ties += Number(details.tie === true);
      this.extraCalls += members?.extraTurns.length ?? 0;
      this.hasAnswers &&= members?.answers.length === this.names.length;
    }
  }

  /** Nothing, if rows that are scored again lack the answers of these members. */
  result(): Comparison | undefined {
    const { names, vote, ties, extraCalls } = this;
    if (!this.hasAnswers) return undefined;
    const members = names.map((name, index) => {
      const { rate, abstained } = this.members[index] as Rival;
      const isOnly = names.indexOf(name) === names.lastIndexOf(name);
      return { name: isOnly ? name : `${name} #${index + 1}`, ...rate.score(), abstained };
    });
    const best = members.reduce((a, b) => (b.correct > a.correct ? b : a));
    const versusBest = { name: best.name, ...(this.members[members.indexOf(best)] as Rival).versus.difference() };
    return { members, vote: vote.rate.score(), versusVote: vote.versus.difference(), versusBest, ties, extraCalls };
  }
}
