import { foldLabel } from "../agents/router/config.js";
import type { Decision } from "../agents/router/routes.js";
import { cellText } from "../plugins/scorers/cells.js";
import { entryOf, sum } from "./statistics.js";
import type { Attempt, EvaluatedRow } from "./types.js";

/** `coverage` is the share of rows whose confidence is at least `threshold`; `accuracy` is on those rows. */
export type ThresholdScore = { threshold: number; coverage: number; accuracy: number };

export type Routing = {
  deciders: { by: string; rows: number; accuracy: number }[];
  /** The confusions, most frequent first. */
  confusions: { expected: string; got: string; rows: number }[];
  /** The scores of the most confident 5% of rows, 10%, and so on. */
  coverage: ThresholdScore[];
  /** The threshold that covers most rows at the accuracy asked for, if any reaches it. */
  suggested: ThresholdScore | null;
  targetAccuracy: number;
  /** If the router asked: on what share of the rows, and for what share of those it offered the right desk. */
  questions?: { rows: number; share: number; rightOffered: number };
};

const COVERAGE_STEPS = 20;

type Count = { rows: number; right: number };

function decisionOf({ details }: Attempt): Partial<Decision> {
  return details as Partial<Decision>;
}

export function isExpected(label: string | null | undefined, { expected }: Attempt): boolean {
  return typeof label === "string" && foldLabel(label) === foldLabel(cellText(expected));
}

/** The label that a router gave. A row that is expected to fall back has a blank label, or the fallback's name. */
export function labelOf(attempt: Attempt): string {
  const { by, agent, label } = decisionOf(attempt);
  if (by === "question") return "(a question)";
  const expected = cellText(attempt.expected);
  const wasDeclined = by === "fallback" && !attempt.details.failed;
  return wasDeclined && (expected === "" || isExpected(agent, attempt)) ? expected : (label ?? agent ?? "");
}

function count<K>(counts: Map<K, Count>, key: K, isRight: boolean): void {
  const entry = entryOf(counts, key, () => ({ rows: 0, right: 0 }));
  entry.rows++;
  entry.right += Number(isRight);
}

/** Sums up a router's decisions. */
export class RouterTally {
  private readonly deciders = new Map<string, Count>();
  /** By confidence, to four decimals. */
  private readonly guesses = new Map<number, Count>();
  private readonly confusions = new Map<string, Routing["confusions"][number]>();
  private rightOffered = 0;

  constructor(private readonly targetAccuracy: number) {}

  add(rows: EvaluatedRow[]): void {
    for (const row of rows) {
      const { by, offered } = decisionOf(row);
      count(this.deciders, row.error ? "failed" : String(by), row.correct === true);
      const { confidence, isRight } = guessOf(row);
      count(this.guesses, Math.floor(confidence * 1e4) / 1e4, isRight);
      if (row.error || row.correct) continue;
      const pair = { expected: cellText(row.expected), got: row.label ?? "" };
      entryOf(this.confusions, JSON.stringify(pair), () => ({ ...pair, rows: 0 })).rows++;
      if (by !== "question") continue;
      const names = offered?.flatMap(({ agent, labels }) => [agent, ...labels]) ?? [];
      this.rightOffered += Number(names.some((name) => isExpected(name, row)));
    }
  }

  result(): Routing {
    const { targetAccuracy } = this;
    const deciders = [...this.deciders].map(([by, { rows, right }]) => ({ by, rows, accuracy: right / rows }));
    const total = sum(deciders.map(({ rows }) => rows));
    const cuts = this.scoreThresholds(total);
    const steps = Array.from({ length: COVERAGE_STEPS }, (_, step) =>
      cuts.find(({ coverage }) => coverage >= (step + 1) / COVERAGE_STEPS),
    );
    const asked = this.deciders.get("question")?.rows;
    const mostFirst = (a: { rows: number }, b: { rows: number }) => b.rows - a.rows;
    return {
      deciders: deciders.sort(mostFirst),
      confusions: [...this.confusions.values()].sort(mostFirst),
      coverage: [...new Set(steps as ThresholdScore[])],
      suggested: cuts.findLast(({ accuracy }) => accuracy >= targetAccuracy) ?? null,
      targetAccuracy,
      questions: asked ? { rows: asked, share: asked / total, rightOffered: this.rightOffered / asked } : undefined,
    };
  }

  /** Scores each threshold, highest first. Rows of equal confidence are never split. */
  private scoreThresholds(total: number): ThresholdScore[] {
    let [covered, right] = [0, 0];
    return [...this.guesses]
      .sort(([a], [b]) => b - a)
      .map(([threshold, group]) => {
        covered += group.rows;
        right += group.right;
        return { threshold, coverage: covered / total, accuracy: right / covered };
      });
  }
}

/** The router's guess without its model and fallback, since `threshold` decides which messages go to those. */
function guessOf(attempt: Attempt): { confidence: number; isRight: boolean } {
  const { by, label = null, confidence = 0, candidates = [] } = decisionOf(attempt);
  const [runnerUp] = candidates;
  const best = runnerUp && runnerUp.confidence > confidence ? runnerUp : { label, confidence };
  return {
    confidence: best.confidence,
    isRight: isExpected(by === "conversation" ? label : best.label, attempt),
  };
}
