// A softmax only ranks labels, and is happy to rank them for a message about the weather. Familiarity is the other
// half of confidence: how much of what a message is about also occurs in the examples of a label.
import { Index } from "./hash-index.js";
import { hashOf, isShort, mix } from "./words.js";

/** What the examples are about. `keys` are roots, forms and phrases, each alone and joined with each label that has it. */
export type Topics = { keys: Int32Array; counts: Int32Array; functionWords: Int32Array };

/** A word is partly known by its `root`, and fully when one of its `forms` is known as well. */
type Cue = { weight: number; root: number; partly: number; forms: number[] };

/** A function word says little, and occurs anywhere by chance. A very short word may be either kind. */
const FUNCTION_WORD = { weight: 0.15, partly: 0.1 };
const SHORT_WORD = { weight: 0.7, partly: 0.15 };
/** Every message starts with this much unknown weight, so that one function word does not make it familiar. */
const DOUBT = 0.4;
/** Unknown words count against a message up to this many, as real ones tell a story round their request. */
const MOST_UNKNOWN = 5;
/** From this many words on, function words vouch less and less for a message. */
const LONG = 15;

export function topicsOf(examples: { words: string[]; label: number }[], functionWords: Set<string>): Topics {
  const minor = new Index([...functionWords].map((word) => hashOf(word)));
  const index = new Index();
  const counts: number[] = [];
  for (const { words, label } of examples) {
    const keys = new Set<number>();
    for (const { root, forms } of cuesOf(words, minor)) {
      keys.add(root).add(pair(root, label));
      for (const form of forms) keys.add(pair(form, label));
    }
    for (const key of keys) {
      const id = index.add(key);
      counts[id] = (counts[id] ?? 0) + 1;
    }
  }
  return {
    keys: Int32Array.from(index.keys),
    counts: Int32Array.from(counts),
    functionWords: Int32Array.from(minor.keys),
  };
}

export class Familiarity {
  private readonly index: Index;
  private readonly functionWords: Index;

  constructor(private readonly topics: Topics) {
    this.index = new Index(topics.keys);
    this.functionWords = new Index(topics.functionWords);
  }

  /** From 0 to 1: the share of a message's words that a label's examples have, by weight. */
  knownShare(words: string[], label: number): number {
    let known = 0;
    let phrasing = 0;
    let all = DOUBT;
    // The lists are generous, and have "order". So only a message of short words is sure to be all function words.
    let [needsSubject, knowsSubject] = [words.every(isShort), false];
    for (const { weight, root, partly, forms } of cuesOf(words, this.functionWords)) {
      const own = this.count(pair(root, label));
      all += weight;
      const isSubject = weight > FUNCTION_WORD.weight;
      needsSubject ||= isSubject;
      if (own === 0) continue;
      const total = this.count(root);
      // A function word vouches for a short message if the label uses it often, or thrice and more than all the others.
      knowsSubject ||= isSubject || (words.length < LONG && (own > 3 || (own === 3 && total < 6)));
      // A word that many of this label's examples have, and few others, is its subject whatever a list says.
      const typical = ((own - 1) / (total + 1)) ** 1.5;
      const share = forms.some((form) => this.count(pair(form, label)) > 0) ? 1 : partly;
      if (isSubject) known += Math.max(weight * share, typical);
      else phrasing += Math.max(weight * share, typical);
      all += Math.max(0, typical - weight);
    }
    // Any long text has many of a label's function words.
    known += words.length < LONG ? phrasing : (phrasing * LONG) / words.length / 2;
    // "Where is the beach" is phrased like "where is the parcel", and has nothing else in common with it.
    if (needsSubject && !knowsSubject) known /= 3;
    return known / Math.min(all, known + MOST_UNKNOWN);
  }

  private count(key: number): number {
    const id = this.index.find(key);
    return id < 0 ? 0 : (this.topics.counts[id] as number);
  }
}

function cuesOf(words: string[], functionWords: Index): Cue[] {
  const hashes = words.map((word) => hashOf(word));
  const cues: Cue[] = [];
  for (let i = 0; i < words.length; i++) {
    const word = words[i] as string;
    const hash = hashes[i] as number;
    if (word === "?") continue;
    // One number is as familiar as another.
    if (word.charCodeAt(0) < 58 && word.charCodeAt(0) > 47) {
      cues.push({ weight: FUNCTION_WORD.weight, root: 0, partly: 1, forms: [] });
      continue;
    }
    const isListed = functionWords.find(hash) >= 0;
    if (isListed || isShort(word)) {
      // Such a word is known by the words round it.
      const forms = words.length === 1 ? [hash] : [];
      if (i > 0) forms.push(pair(hashes[i - 1] as number, hash));
      if (i + 1 < words.length) forms.push(pair(hash, hashes[i + 1] as number));
      const { weight, partly } = isListed ? FUNCTION_WORD : SHORT_WORD;
      cues.push({ weight, root: hash, partly, forms });
    } else {
      const singular = word.endsWith("s") ? word.slice(0, -1) : word;
      cues.push({ weight: 1, root: hashOf(singular, 4), partly: 0.5, forms: [hashOf(singular, 6)] });
    }
  }
  return cues;
}

function pair(first: number, second: number): number {
  return mix(mix(5, first), second);
}
