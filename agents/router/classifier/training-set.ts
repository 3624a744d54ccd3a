import type { Embedded } from "./meanings.js";

/** The texts of each label's examples. */
export type Examples = Map<string, string[]>;

export type TrainingSet = { examples: Examples; embedded?: Embedded };

/** A label with fewer examples than this also learns from its name. */
const FEW = 20;
/** Fewer examples than this are quick to calibrate, and each of them matters. */
const MANY = 500;
const LARGEST_STEP = 32;

/** The texts that each label is trained on: its examples, and last its name if they are few. */
export function textsOf(examples: Examples): string[][] {
  return Array.from(examples, ([label, texts]) => {
    const name = label.replace(/(?<=\p{Ll})(?=\p{Lu})|[_./-]+/gu, " ").trim();
    return texts.length < FEW && /\p{L}{2}/u.test(name) ? [...texts, name] : texts;
  });
}

export function countOf(examples: Examples): number {
  return [...examples.values()].reduce((sum, texts) => sum + texts.length, 0);
}

/**
 * The part of a large set on which confidence is calibrated: each label's first examples, up to a round number. A new
 * example seldom changes it, so its calibration can be cached, and it is the same whatever a process has cached.
 */
export function baseOf(examples: Examples): Examples | undefined {
  const base: Examples = new Map();
  for (const [label, texts] of examples) {
    const step = Math.min(LARGEST_STEP, 2 ** Math.floor(Math.log2(Math.max(1, texts.length / 4))));
    base.set(label, texts.slice(0, texts.length - (texts.length % step)));
  }
  return countOf(base) >= MANY ? base : undefined;
}
