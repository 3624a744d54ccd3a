import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, Reply } from "../../protocol/plugin/context.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { type Answer, type AnswerReader, answerKey, answerReader } from "./answer.js";
import { type DebateConfig, debateConfig } from "./config.js";
import type { DebateDetails, Ruling, Turn } from "./details.js";
import { askJudge } from "./judge.js";
import { type Shuffle, shuffler } from "./shuffle.js";
import { isTied, rankSeats, type Seat, type Standing, Vote } from "./vote.js";

type Panel = { seats: Seat[]; reader: AnswerReader };
/** `turns` and `answers` are in the order of the seats. A seat that abstained keeps its answer from before. */
type Round = { round: number; vote: Vote; turns: Turn[]; answers: (Answer | undefined)[] };
type DebateContext = Context<DebateConfig, Panel>;

export default definePlugin({
  name: "debate",
  description: "Puts a question to a panel and gives the answer that wins",
  config: debateConfig,
  coordinator: true,
  defaults: { timeout: Infinity },

  setup: ({ config }): Panel => ({
    seats: rankSeats(config.members, config.weights),
    reader: answerReader(config.extract),
  }),

  async execute(question: Json, ctx: DebateContext) {
    const { rounds, earlyStop, decide, weights } = ctx.config;
    const { seats } = ctx.self;
    const debate = new Debate(question, ctx);
    do {
      debate.openRound();
      // Only the last round is cut short: before it, a member who cannot win the vote may still persuade the others.
      const mayStop = earlyStop && debate.round === rounds;
      for (let count = mayStop ? debate.seatsNeeded() : seats.length; count > 0; ) {
        await debate.record(await debate.ask(count));
        count = mayStop ? debate.seatsNeeded() : 0;
      }
      debate.closeRound();
    } while (debate.round < rounds && !debate.counted.vote.isUnanimous);

    const { counted, transcript } = debate;
    const { vote } = counted;
    const tally = vote.tally();
    const isAgreed = vote.isUnanimous && vote.asked === seats.length && vote.answered >= Math.min(2, seats.length);
    const by = isAgreed ? "agreement" : weights ? "weighted" : "majority";
    const details: DebateDetails = { by, tie: isTied(tally), rounds: debate.round, tally, transcript };
    if (counted.round < debate.round) details.decidedIn = counted.round;
    let winner = (tally[0] as Standing).answer;

    if (typeof decide === "object" && !vote.isUnanimous) {
      // The details are set before the judge is asked, so that they help to diagnose a judge that fails.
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

/** The state of the debate on one question, across its rounds. */
class Debate {
  round = 0;
  /** The latest round that counted. */
  counted!: Round;
  readonly transcript: Turn[] = [];
  private current!: Round;
  private shuffle?: Shuffle;

  constructor(
    private readonly question: Json,
    private readonly ctx: DebateContext,
  ) {}

  openRound(): void {
    this.current = { round: ++this.round, vote: new Vote(this.ctx.self.seats), turns: [], answers: [] };
  }

  seatsNeeded(): number {
    const { quorum } = this.ctx.config;
    return Math.max(this.current.vote.seatsNeeded(quorum), this.withDropouts()?.seatsNeeded(quorum) ?? 0);
  }

  /** Asks the next `count` seats at once. It waits for all of them, so a pause leaves no call half done. */
  ask(count: number): Promise<Reply[]> {
    const { ctx } = this;
    const { round, vote } = this.current;
    const replies: Promise<Reply>[] = [];
    for (let rank = vote.asked; rank < vote.asked + count; rank++) {
      const { member, index } = ctx.self.seats[rank] as Seat;
      const input = round === 1 ? this.question : this.brief(rank);
      replies.push(ctx.ask(member, input, { step: `round ${round}, member ${index + 1}`, history: ctx.history }));
    }
    return Promise.all(replies);
  }

  async record(replies: Reply[]): Promise<void> {
    const { seats, reader } = this.ctx.self;
    const { vote, turns, answers } = this.current;
    for (const outcome of replies) {
      if (!outcome.ok && isInterruption(outcome.error)) throw ConclaveError.from(outcome.error);
      const { member } = seats[vote.asked] as Seat;
      const reply = outcome.ok ? outcome.output : null;
      const read = reader.run({ reply, question: this.question }, this.ctx);
      const answer = read instanceof Promise ? await read : read;
      const turn: Turn = { round: this.round, member, reply, answer: answer ? answer.value : null };
      if (!outcome.ok) turn.error = outcome.error;
      answers.push(answer ?? this.counted?.answers[vote.asked]);
      vote.cast(answer);
      turns.push(turn);
      this.transcript.push(turn);
    }
  }

  /** A round counts if it has a quorum, and its winner would also have won had no member dropped out. */
  closeRound(): void {
    const { ctx, current, counted, transcript } = this;
    const { round, vote, turns } = current;
    const { quorum } = ctx.config;
    if (vote.answered >= quorum && (this.withDropouts()?.confirms(vote) ?? true)) {
      this.counted = current;
      return;
    }
    const causes = turns
      .filter(({ answer }) => answer === null)
      .slice(0, 5)
      .map(({ member, error }) => `${member} ${error ? `failed (${error.code}: ${error.message})` : "gave no answer"}`)
      .join("; ");
    const count = `${vote.answered} of ${turns.length} members answered in round ${round}`;
    if (!counted) {
      ctx.setDetails({ rounds: round, tally: vote.tally(), transcript });
      const cause = new AggregateError(turns.flatMap(({ error }) => error ?? []));
      throw new ConclaveError("PLUGIN_FAILED", `${count}, short of the quorum of ${quorum}: ${causes}`, { cause });
    }
    ctx.log.warn(`${count}, so round ${counted.round} stands: ${causes}`);
  }

  /** Recounts this round with the abstaining members' earlier answers. Returns undefined if none of them had one. */
  private withDropouts(): Vote | undefined {
    const { vote, answers } = this.current;
    if (vote.answered === vote.asked) return undefined;
    const whole = new Vote(this.ctx.self.seats);
    for (const answer of answers) whole.cast(answer);
    return whole.answered > vote.answered ? whole : undefined;
  }

  consult(judge: string, tally: Standing[]): Promise<Ruling[]> {
    const candidates = new Map(tally.map(({ answer }) => [answerKey(answer), { answer, replies: [] as Json[] }]));
    for (const { answer, reply } of this.counted.turns) {
      if (answer !== null) candidates.get(answerKey(answer))?.replies.push(reply);
    }
    return askJudge(this.ctx, judge, this.question, this.shuffled([...candidates.values()]));
  }

  /** Builds a member's prompt for a later round. The other replies are anonymous and shuffled, to avoid bias. */
  private brief(rank: number): Json {
    const { turns } = this.counted;
    const own = turns[rank] as Turn;
    const others: Json[] = [];
    for (const turn of turns) if (turn !== own && turn.answer !== null) others.push(turn.reply);
    return { question: this.question, round: this.round, own: own.reply, others: this.shuffled(others) };
  }

  private shuffled<T>(items: T[]): T[] {
    this.shuffle ??= shuffler(this.ctx.config.seed, this.question);
    return this.shuffle(items);
  }
}
