import { foldLabel } from "../agents/router/config.js";
import type { Decision } from "../agents/router/routes.js";
import { cellText } from "./cases.js";
import type { Trial } from "./runner.js";
import { groupBy, score } from "./statistics.js";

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

function decisionOf({ result }: Trial): Partial<Decision> {
  return result.details as Partial<Decision>;
}

export function isExpected(label: string | null | undefined, { expected }: Trial): boolean {
  return typeof label === "string" && foldLabel(label) === foldLabel(cellText(expected));
}

/** The label that a router gave. A row that is expected to fall back has a blank label, or the fallback's name. */
export function labelOf(trial: Trial): string {
  const { by, agent, label } = decisionOf(trial);
  if (by === "question") return "(a question)";
  const expected = cellText(trial.expected);
  const wasDeclined = by === "fallback" && !trial.result.details.failed;
  return wasDeclined && (expected === "" || isExpected(agent, trial)) ? expected : (label ?? agent ?? "");
}

export function analyseRouting(trials: Trial[], marks: boolean[], targetAccuracy: number): Routing {
  const rows = trials.map((trial, i) => ({ trial, isRight: marks[i] as boolean }));
  const deciders = [...groupBy(rows, ({ trial }) => (trial.result.ok ? String(decisionOf(trial).by) : "failed"))].map(
    ([by, group]) => ({ by, rows: group.length, accuracy: score(group.map(({ isRight }) => isRight)).accuracy }),
  );
  const mistakes = rows
    .filter(({ trial, isRight }) => trial.result.ok && !isRight)
    .map(({ trial }) => ({ expected: cellText(trial.expected), got: labelOf(trial) }));
  const confusions = [...groupBy(mistakes, (mistake) => JSON.stringify(mistake)).values()].map((group) => ({
    ...(group[0] as (typeof mistakes)[number]),
    rows: group.length,
  }));

  const cuts = scoreThresholds(trials);
  const steps = Array.from({ length: COVERAGE_STEPS }, (_, step) =>
    cuts.find(({ coverage }) => coverage >= (step + 1) / COVERAGE_STEPS),
  );
  const mostFirst = (a: { rows: number }, b: { rows: number }) => b.rows - a.rows;
  return {
    deciders: deciders.sort(mostFirst),
    confusions: confusions.sort(mostFirst),
    coverage: [...new Set(steps as ThresholdScore[])],
    suggested: cuts.findLast(({ accuracy }) => accuracy >= targetAccuracy) ?? null,
    targetAccuracy,
    questions: scoreQuestions(trials),
  };
}

function scoreQuestions(trials: Trial[]): Routing["questions"] {
  const asked = trials.filter((trial) => decisionOf(trial).by === "question");
  if (asked.length === 0) return undefined;
  const right = asked.filter((trial) =>
    decisionOf(trial).offered?.some(({ agent, labels }) => [agent, ...labels].some((name) => isExpected(name, trial))),
  );
  return { rows: asked.length, share: asked.length / trials.length, rightOffered: right.length / asked.length };
}

/** Scores each threshold of four decimals, highest first. Rows of equal confidence are never split. */
function scoreThresholds(trials: Trial[]): ThresholdScore[] {
  const guesses = trials.map(guessOf).sort((a, b) => b.confidence - a.confidence);
  let [covered, right] = [0, 0];
  return [...groupBy(guesses, ({ confidence }) => Math.floor(confidence * 1e4) / 1e4)].map(([threshold, group]) => {
    covered += group.length;
    right += group.filter(({ isRight }) => isRight).length;
    return { threshold, coverage: covered / guesses.length, accuracy: right / covered };
  });
}

/** The router's guess without its model and fallback, since `threshold` decides which messages go to those. */
function guessOf(trial: Trial): { confidence: number; isRight: boolean } {
  const { by, label = null, confidence = 0, candidates = [] } = decisionOf(trial);
  const [runnerUp] = candidates;
  const best = runnerUp && runnerUp.confidence > confidence ? runnerUp : { label, confidence };
  return {
    confidence: best.confidence,
    isRight: isExpected(by === "conversation" ? label : best.label, trial),
  };
}
