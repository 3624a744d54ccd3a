import { increment, Rate, type Score, sum } from "../statistics.js";
import type { EvaluatedRow } from "../types.js";
import { verdictOf } from "../verdicts.js";

export type Judging = {
  /** The share of verdicts that match the labels. */
  agreement: number;
  /** Cohen's kappa: 0 is what guessing would reach, and 1 is full agreement. Null if all verdicts and labels are one. */
  kappa: number | null;
  /** Verdicts that could not be read, which count as wrong. */
  unread: number;
  /** Of the pairs, the share with the same winner in both orders. Of the choices, the share for the first position. */
  position?: { consistency: Score; first: Score };
};

/** Measures a judge against labels. */
export class JudgeTally {
  private readonly verdicts = new Map<string | undefined, number>();
  private readonly labels = new Map<string | undefined, number>();
  private readonly consistency = new Rate();
  private readonly first = new Rate();
  private agreed = 0;

  constructor(private readonly isPairwise: boolean) {}

  add(rows: EvaluatedRow[]): void {
    for (const { label, expected, correct } of rows) {
      increment(this.verdicts, label);
      increment(this.labels, this.isPairwise ? String(expected) : (verdictOf(expected) ?? ""));
      this.agreed += Number(correct);
    }
    const sides = rows.map(({ label }) => label);
    this.consistency.add([["A,B", "B,A", "tie,tie"].includes(sides.join())]);
    this.first.add(sides.filter((side) => side === "A" || side === "B").map((side) => side === "A"));
  }

  result(): Judging {
    const total = sum([...this.labels.values()]);
    const agreement = this.agreed / total;
    const byChance =
      sum([...this.labels].map(([label, count]) => count * (this.verdicts.get(label) ?? 0))) / total ** 2;
    return {
      agreement,
      kappa: byChance < 1 ? (agreement - byChance) / (1 - byChance) : null,
      unread: this.verdicts.get(undefined) ?? 0,
      position: this.isPairwise ? { consistency: this.consistency.score(), first: this.first.score() } : undefined,
    };
  }
}
