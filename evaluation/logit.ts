import { sum } from "./statistics.js";

/** A question on which the members disagreed: for each answer the members who gave it, the right answer first. */
export type Dispute = number[][];

/** Each weight is pulled towards the same value, so a few rows move the debate only a little from a plain vote. */
const PRIOR = { weight: 0.5, strength: 4 };
const TOLERANCE = 1e-5;
const MAX_SWEEPS = 500;

/**
 * Fits a conditional logit: an answer's odds are the exponential of its backers' total weight, and no weight is below
 * 0. Fitted together, members who make the same mistakes share one weight between them instead of each getting it.
 */
export function fitWeights(disputes: Dispute[], members: number): number[] {
  const weights: number[] = new Array(members).fill(0);
  const scores = disputes.map((answers) => answers.map(() => 0));
  const backing = weights.map((_, member) =>
    disputes.map((answers) => answers.map((backers) => backers.filter((each) => each === member).length)),
  );

  // The loss is convex, so Newton steps along one weight at a time reach its only minimum.
  for (let sweep = 0, moved = Infinity; sweep < MAX_SWEEPS && moved > TOLERANCE; sweep++) {
    moved = 0;
    backing.forEach((seats, member) => {
      const weight = weights[member] as number;
      const { slope, curvature } = derivatives(scores, seats);
      const newton = -(slope + PRIOR.strength * (weight - PRIOR.weight)) / (curvature + PRIOR.strength);
      // Where the loss is nearly flat a full step would overshoot.
      const step = Math.max(-weight, -0.5, Math.min(0.5, newton));
      weights[member] = weight + step;
      scores.forEach((answers, i) => {
        (seats[i] as number[]).forEach((count, answer) => {
          answers[answer] = (answers[answer] as number) + count * step;
        });
      });
      moved = Math.max(moved, Math.abs(step));
    });
  }
  return weights;
}

/**
 * The derivatives of the negative log-likelihood by one member's weight. `seats` counts that member's votes for each
 * answer.
 */
function derivatives(scores: number[][], seats: number[][]): { slope: number; curvature: number } {
  let [slope, curvature] = [0, 0];
  scores.forEach((answers, i) => {
    const counts = seats[i] as number[];
    const top = Math.max(...answers);
    const odds = answers.map((score) => Math.exp(score - top));
    const expected = (power: number) => sum(odds.map((each, k) => each * (counts[k] as number) ** power)) / sum(odds);
    const mean = expected(1);
    slope += mean - (counts[0] as number);
    curvature += expected(2) - mean ** 2;
  });
  return { slope, curvature };
}
