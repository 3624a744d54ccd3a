// Confidence is a label's probability times the message's familiarity. Both are fitted on examples that were held out
// of training, and start from values that suit most routers, which a few examples move only a little.
import type { Scores } from "./scorer.js";
import { softmax } from "./softmax.js";

export type Calibration = {
  /** What the two kinds of score are multiplied by before the softmax. */
  words: number;
  meanings: number;
  /** The evidence from which a message is fully familiar. */
  enough: number;
  /** The default threshold. */
  threshold: number;
};

export type HeldOut = { scores: Scores; label: number };

type Scales = Pick<Calibration, "words" | "meanings">;

/**
 * `enough` is the least and the usual evidence. `unfamiliar` is the share of on-topic messages that are less than fully
 * familiar. `loss` is the right answers given up for each wrong one there is.
 */
const BY_WORDS = { words: 0.9, meanings: 0, enough: 1, unfamiliar: 0.04, loss: 0.15 };
const WITH_MEANINGS = { words: 0.35, meanings: 6, enough: 0.18, unfamiliar: 0.1, loss: 0.4 };
/** What a label's votes count for beside its nearness, and its score by words beside its votes. */
const [VOTE_WEIGHT, WORD_WEIGHT] = [1.5, 0.04];
/** The default threshold never gives up more than this share of messages that it would have routed rightly. */
const MOST_LOST = 0.025;
const THRESHOLDS = { lowest: 0.1, usual: 0.3, highest: 0.8 };
/** The starting values count as much as this many held-out examples. */
const PRIOR_EXAMPLES = 40;

export function probabilitiesOf({ words, meanings }: Scores, scales: Scales): Float64Array {
  const logits = new Float64Array(words.length);
  for (let k = 0; k < logits.length; k++) {
    const meaning = meanings ? (meanings.nearness[k] as number) + VOTE_WEIGHT * (meanings.votes[k] as number) : 0;
    logits[k] = scales.words * (words[k] as number) + scales.meanings * meaning;
  }
  softmax(logits);
  return logits;
}

/** From 0 to 1: whether a message is as close to a label as the label's own examples are. */
export function familiarityOf(scores: Scores, label: number, { enough }: Pick<Calibration, "enough">): number {
  const share = Math.min(1, evidenceOf(scores, label) / enough);
  // Evidence from words falls off more slowly as a message strays.
  return scores.meanings ? share : share * share;
}

function evidenceOf({ words, meanings, knownShare }: Scores, label: number): number {
  const share = knownShare(label);
  if (meanings) {
    const support = (meanings.votes[label] as number) + WORD_WEIGHT * Math.max(0, words[label] as number);
    // With an embedding, words count for little: a paraphrase shares none.
    return Math.max(0, support) * Math.max(0, meanings.nearness[label] as number) * (0.7 + 0.3 * share);
  }
  // A lone label has no rival to score against, so the score counts from 2.
  return share * (Math.max(0, words[label] as number) + 2);
}

export function indexOfMax(values: ArrayLike<number>): number {
  let best = 0;
  for (let k = 1; k < values.length; k++) if ((values[k] as number) > (values[best] as number)) best = k;
  return best;
}

export function calibrate(heldOut: HeldOut[], withMeanings: boolean, perLabel: number): Calibration {
  const prior = withMeanings ? WITH_MEANINGS : BY_WORDS;
  // One or two examples a label give little evidence for any message.
  const least = prior.enough * Math.min(1, Math.sqrt(perLabel / 5));
  const scales = fitScales(heldOut, prior);
  const right = heldOut.flatMap(({ scores, label }) => {
    const probabilities = probabilitiesOf(scores, scales);
    return indexOfMax(probabilities) === label ? { scores, label, probability: probabilities[label] as number } : [];
  });
  const trust = right.length / (right.length + PRIOR_EXAMPLES);
  const evidence = right.map(({ scores, label }) => evidenceOf(scores, label));
  const usual = Math.max(least, 0.35 * quantile(evidence, 0.5));
  const enough = Math.max(least, trust * quantile(evidence, prior.unfamiliar) + (1 - trust) * usual);

  const confidences = right.map(
    ({ scores, label, probability }) => probability * familiarityOf(scores, label, { enough }),
  );
  const losing = (count: number) =>
    trust * quantile(confidences, count / right.length) + (1 - trust) * THRESHOLDS.usual;
  // Where labels are often confused, doubt is worth more, and the threshold rises.
  const wanted = Math.max(THRESHOLDS.usual, losing(prior.loss * (heldOut.length - right.length)));
  const threshold = Math.max(
    THRESHOLDS.lowest,
    Math.min(THRESHOLDS.highest, wanted, losing(MOST_LOST * heldOut.length)),
  );
  return { ...scales, enough, threshold: Math.round(threshold * 100) / 100 };
}

/** Temperature scaling, by a pattern search for the scales under which the true labels are likeliest. */
function fitScales(heldOut: HeldOut[], prior: Scales): Scales {
  const names = (["words", "meanings"] as const).filter((name) => prior[name] > 0);
  const lossOf = (scales: Scales): number => {
    let loss = 0;
    for (const name of names) loss += 12 * Math.log(scales[name] / prior[name]) ** 2;
    // The floor keeps one mislabelled example from flattening every probability.
    for (const { scores, label } of heldOut)
      loss -= Math.log(0.002 / scores.words.length + (probabilitiesOf(scores, scales)[label] as number));
    return loss;
  };
  let best: Scales = { words: prior.words, meanings: prior.meanings };
  let least = lossOf(best);
  for (let factor = 1.5; factor > 1.04; ) {
    const before = best;
    for (const name of names) {
      for (const step of [factor, 1 / factor]) {
        const tried = { ...best, [name]: best[name] * step };
        const loss = lossOf(tried);
        if (loss >= least || Number.isNaN(loss)) continue;
        [best, least] = [tried, loss];
        break;
      }
    }
    if (best === before) factor = Math.sqrt(factor);
  }
  return best;
}

function quantile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? 0;
}
