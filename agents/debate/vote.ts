import type { Json } from "../../protocol/json.js";
import type { Answer } from "./answer.js";

/** Weights are counted in millionths, as whole numbers, so that 0.1 + 0.2 ties with 0.3. */
const UNIT = 1e6;

/** A place on the panel. One agent may hold several. `index` is its place in `members`. */
export type Seat = { member: string; index: number; weight: number };

export type Standing = { answer: Json; votes: number; members: string[] };

type Count = Answer & { weight: number; members: string[] };

/** The order in which members are asked and ties are broken: heaviest first, then as listed. */
export function rankSeats(members: string[], weights: Record<string, number> = {}): Seat[] {
  const weightOf = new Map(Object.entries(weights));
  return members
    .map((member, index) => ({ member, index, weight: Math.round((weightOf.get(member) ?? 1) * UNIT) }))
    .sort((a, b) => b.weight - a.weight);
}

/** The count of one round. Seats vote in the order of their rank. */
export class Vote {
  /** How many seats have voted or abstained. */
  asked = 0;
  answered = 0;
  /** The answers, ordered by their best-ranked supporter. A panel is small, so a list is faster than a map. */
  private readonly counts: Count[] = [];

  constructor(private readonly seats: Seat[]) {}

  /** Records the next seat's answer, or its abstention. */
  cast(answer: Answer | undefined): void {
    const { member, weight } = this.seats[this.asked++] as Seat;
    if (!answer) return;
    this.answered++;
    for (const count of this.counts) {
      if (count.key !== answer.key) continue;
      count.weight += weight;
      count.members.push(member);
      return;
    }
    this.counts.push({ key: answer.key, value: answer.value, weight, members: [member] });
  }

  get isUnanimous(): boolean {
    return this.counts.length === 1;
  }

  /**
   * The fewest further seats that could settle the vote, or 0 once the rest can neither beat nor tie the leader. Asking
   * that many at once costs no more calls than asking one at a time.
   */
  seatsNeeded(quorum: number): number {
    const [first, second] = this.ranked();
    const waiting = this.seats.slice(this.asked);
    let lead = (first?.weight ?? 0) - (second?.weight ?? 0);
    let rest = waiting.reduce((sum, seat) => sum + seat.weight, 0);
    let needed = 0;
    for (const { weight } of waiting) {
      if (lead > rest && this.answered + needed >= quorum) break;
      lead += weight;
      rest -= weight;
      needed++;
    }
    return needed;
  }

  /** The answers, winner first. Of tied answers, the one with the best-ranked supporter comes first. */
  tally(): Standing[] {
    return this.ranked().map(({ value, weight, members }) => ({ answer: value, votes: weight / UNIT, members }));
  }

  /** Whether this vote has the same winner as the other. A win by a tie counts only if the other vote is also tied. */
  confirms(other: Vote): boolean {
    return this.ranked()[0]?.key === other.ranked()[0]?.key && (!isTied(this.tally()) || isTied(other.tally()));
  }

  private ranked(): Count[] {
    const { counts } = this;
    const isSorted = counts.every((count, i) => i === 0 || count.weight <= (counts[i - 1] as Count).weight);
    return isSorted ? counts : counts.toSorted((a, b) => b.weight - a.weight);
  }
}

export function isTied([first, second]: Standing[]): boolean {
  return second !== undefined && first?.votes === second.votes;
}
