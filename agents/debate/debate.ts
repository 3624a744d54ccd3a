import type { Context, Reply } from "../../protocol/context.js";
import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { definePlugin } from "../../protocol/plugin.js";
import { answerKey, type Extract, extractor, readAnswer } from "./answer.js";
import { type DebateConfig, debateConfig } from "./config.js";
import type { DebateDetails, Ruling, Turn } from "./details.js";
import { askJudge } from "./judge.js";
import { type Shuffle, shuffler } from "./shuffle.js";
import { isTied, rankSeats, type Seat, type Standing, Vote } from "./vote.js";

type Panel = { seats: Seat[]; extract: Extract };
type DebateContext = Context<DebateConfig, Panel>;

export default definePlugin({
  name: "debate",
  description: "Puts a question to a panel and gives the answer that wins",
  config: debateConfig,
  defaults: { timeout: Infinity },

  setup: ({ config }): Panel => ({
    seats: rankSeats(config.members, config.weights),
    extract: extractor(config.extract),
  }),

  async execute(question: Json, ctx: DebateContext) {
    const { rounds, quorum, earlyStop, decide, weights } = ctx.config;
    const { seats } = ctx.self;
    const debate = new Debate(question, ctx);
    do {
      debate.openRound();
      // Only the last round is cut short: before it, a member who cannot win the vote may still persuade the others.
      const mayStop = earlyStop && debate.round === rounds;
      for (let count = mayStop ? debate.vote.seatsNeeded(quorum) : seats.length; count > 0; ) {
        debate.record(await debate.ask(count));
        count = mayStop ? debate.vote.seatsNeeded(quorum) : 0;
      }
      debate.requireQuorum();
    } while (debate.round < rounds && !debate.vote.isUnanimous);

    const { vote, transcript } = debate;
    const tally = vote.tally();
    const isAgreed = vote.isUnanimous && vote.asked === seats.length;
    const by = isAgreed ? "agreement" : weights ? "weighted" : "majority";
    const details: DebateDetails = { by, tie: isTied(tally), rounds: debate.round, tally, transcript };
    let winner = (tally[0] as Standing).answer;

    if (typeof decide === "object" && !isAgreed) {
      // Kept for whoever has to find out why, should the judge fail.
      ctx.setDetails({ rounds: debate.round, tally, transcript });
      details.rulings = await debate.consult(decide.judge, tally);
      const [first, second] = details.rulings as [Ruling, Ruling];
      details.tie = first.answer === null || first.answer !== second.answer;
      if (!details.tie) [details.by, winner] = ["judge", first.answer];
    }
    ctx.setDetails(details);
    return winner;
  },
});

/** One question on its way through the rounds. */
class Debate {
  round = 0;
  vote!: Vote;
  readonly transcript: Turn[] = [];
  /** The turns of this round and of the one before, in the order of the seats. */
  private turns: Turn[] = [];
  private previous: Turn[] = [];
  private shuffle?: Shuffle;

  constructor(
    private readonly question: Json,
    private readonly ctx: DebateContext,
  ) {}

  openRound(): void {
    this.round++;
    this.vote = new Vote(this.ctx.self.seats);
    this.previous = this.turns;
    this.turns = [];
  }

  /** Asks the next `count` seats at once. It waits for all of them, so a pause leaves no call half done. */
  ask(count: number): Promise<Reply[]> {
    const { ctx, round, vote } = this;
    const replies: Promise<Reply>[] = [];
    for (let rank = vote.asked; rank < vote.asked + count; rank++) {
      const { member, index } = ctx.self.seats[rank] as Seat;
      const input = round === 1 ? this.question : this.brief(rank);
      replies.push(ctx.ask(member, input, { step: `round ${round}, member ${index + 1}`, history: ctx.history }));
    }
    return Promise.all(replies);
  }

  record(replies: Reply[]): void {
    const { seats, extract } = this.ctx.self;
    for (const outcome of replies) {
      if (!outcome.ok && isInterruption(outcome.error)) throw ConclaveError.from(outcome.error);
      const { member } = seats[this.vote.asked] as Seat;
      const reply = outcome.ok ? outcome.output : null;
      const answer = readAnswer(reply, extract, this.question);
      const turn: Turn = { round: this.round, member, reply, answer: answer ? answer.value : null };
      if (!outcome.ok) turn.error = outcome.error;
      this.vote.cast(answer);
      this.turns.push(turn);
      this.transcript.push(turn);
    }
  }

  requireQuorum(): void {
    const { ctx, vote, round, turns, transcript } = this;
    if (vote.answered >= ctx.config.quorum) return;
    ctx.setDetails({ rounds: round, tally: vote.tally(), transcript });
    const causes = turns
      .filter(({ answer }) => answer === null)
      .map(({ member, error }) => `${member} ${error ? `failed (${error.code}: ${error.message})` : "gave no answer"}`);
    const count = `${vote.answered} of ${turns.length} members answered in round ${round}`;
    const message = `${count}, short of the quorum of ${ctx.config.quorum}: ${causes.slice(0, 5).join("; ")}`;
    throw new ConclaveError("PLUGIN_FAILED", message);
  }

  consult(judge: string, tally: Standing[]): Promise<Ruling[]> {
    const candidates = new Map(tally.map(({ answer }) => [answerKey(answer), { answer, replies: [] as Json[] }]));
    for (const { answer, reply } of this.turns) {
      if (answer !== null) candidates.get(answerKey(answer))?.replies.push(reply);
    }
    return askJudge(this.ctx, judge, this.question, this.shuffled([...candidates.values()]));
  }

  /** What a member sees after the first round. No name goes with a reply, and its place says nothing. */
  private brief(rank: number): Json {
    const own = this.previous[rank] as Turn;
    const others: Json[] = [];
    for (const turn of this.previous) if (turn !== own && turn.answer !== null) others.push(turn.reply);
    return { question: this.question, round: this.round, own: own.reply, others: this.shuffled(others) };
  }

  private shuffled<T>(items: T[]): T[] {
    this.shuffle ??= shuffler(this.ctx.config.seed, this.question);
    return this.shuffle(items);
  }
}
