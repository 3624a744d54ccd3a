// A softmax only ranks labels, and is happy to rank them for a message about the weather. Familiarity is the other
// half of confidence: how much of what a message is about also occurs in the examples of a label.
import { hashOf, isDense, isTopical, mix } from "./words.js";

/** A topical word. It is partly known by its `root`, and fully when one of its `forms` is known as well. */
type Cue = { weight: number; root: number; partly: number; forms: number[] };

/** `phrases` are pairs of neighbouring words, for a message with no topical word, such as "who are you". */
export type Cues = { topical: Cue[]; phrases: number[] };

/** Whether a label's examples hold a root, a form or a phrase. */
export type Knows = (key: number) => boolean;

/** Unknown words count against a message up to this many, as real ones tell a story round their request. */
const MOST_UNKNOWN = 5;

export function cuesOf(words: string[]): Cues {
  const hashes = words.map((word) => (isTopical(word) ? hashOf(word) : 0));
  const topical = words.flatMap((word, i): Cue | [] => {
    const root = hashes[i];
    if (!root) return [];
    if (!isDense(word)) {
      const singular = word.endsWith("s") ? word.slice(0, -1) : word;
      return { weight: 1, root: hashOf(singular, 4), partly: 0.5, forms: [hashOf(singular, 6)] };
    }
    // One character is about half a word, and occurs in unrelated words by chance.
    const [before, after] = [hashes[i - 1], hashes[i + 1]];
    const forms = [before && pair(before, root), after && pair(root, after)].filter(Boolean) as number[];
    if (forms.length > 0) return { weight: 0.5, root, partly: 0.15, forms };
    // Many examples hold nearly every common character, so one that stands alone is known by the words round it.
    const [left, right] = [hashOf(words[i - 1] ?? ""), hashOf(words[i + 1] ?? "")];
    return { weight: 0.5, root, partly: 0.5, forms: [pair(left, root), pair(root, right)] };
  });
  // One number is as familiar as another.
  const spoken =
    topical.length > 0 ? [] : words.filter((word) => word !== "?").map((word) => hashOf(word.replace(/\d+/, "0")));
  const phrases = spoken.length > 0 ? [0, ...spoken].map((hash, i) => pair(hash, spoken[i] ?? 0)) : [];
  return { topical, phrases };
}

function pair(first: number, second: number): number {
  return mix(mix(5, first), second);
}

/** All that an example with these cues makes known. */
export function keysOf({ topical, phrases }: Cues): Set<number> {
  const keys = new Set(phrases);
  for (const { root, forms } of topical) for (const key of [root, ...forms]) keys.add(key);
  return keys;
}

/** The share of a message's topical words that are known. */
export function knownShare({ topical }: Cues, knows: Knows): number {
  let known = 0;
  let all = 0;
  for (const { weight, root, partly, forms } of topical) {
    const isKnown = knows(root);
    // An unknown character says as much as an unknown word.
    all += isKnown ? weight : 1;
    if (isKnown) known += forms.some(knows) ? weight : weight * partly;
  }
  return known && known / Math.min(all, known + MOST_UNKNOWN);
}

/**
 * From 0 to 1. `usual` is the known share of an example among the others of its label. It is low with five examples
 * and high with a hundred, which is what lets one threshold serve both.
 */
export function familiarity(cues: Cues, knows: Knows, usual: number): number {
  const { phrases } = cues;
  const enough = 0.7 * Math.max(usual, 0.35);
  const ratio = phrases.length > 0 ? phrases.filter(knows).length / phrases.length : knownShare(cues, knows) / enough;
  return Math.min(1, ratio) ** 2.5;
}
