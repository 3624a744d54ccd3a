import type { Context } from "../../protocol/plugin/context.js";
import type { Correction } from "../../protocol/plugin/corrections.js";
import { Cache, digest } from "./cache.js";
import { Classifier } from "./classifier/classifier.js";
import type { Embedded } from "./classifier/meanings.js";
import { type Calibrations, type Trained, trainInPool, validateInPool } from "./classifier/train.js";
import { baseOf, countOf, type Examples, textsOf } from "./classifier/training-set.js";
import { wordsOf } from "./classifier/words.js";
import { foldLabel, type RouterConfig } from "./config.js";
import { embedExamples } from "./embeddings.js";
import type { Labelled } from "./examples.js";

/** A classifier and the agent that takes each of its labels. `corrected` gives a label's place by a text's `keyOf`. */
export type TrainedClassifier = { classifier: Classifier; agents: string[]; corrected: Map<string, number> };

/** Models kept for one router name, as several configs in a folder may use the same one. */
const KEPT = 3;
/** A correction counts as this many examples, since it marks a place where the examples mislead. */
const CORRECTION_WEIGHT = 3;

export function keyOf(text: string): string {
  return wordsOf(text)
    .filter((word) => word !== "?")
    .join(" ");
}

/** The labels that a correction may give, each with its agent: those of the examples, and the name of any desk. */
export function labelsOf({ agents }: Labelled, { routes, fallback }: RouterConfig): Map<string, string> {
  const taken = new Set([...agents.keys()].map(foldLabel));
  const desks = Object.keys(routes)
    .concat(fallback ?? [])
    .filter((desk) => !taken.has(foldLabel(desk)));
  return new Map([...agents, ...desks.map((desk) => [desk, desk] as const)]);
}

/** Loads the classifier for these examples and corrections from the cache, or trains it. */
export async function learn(
  given: Labelled,
  corrections: Correction[],
  ctx: Context<RouterConfig>,
): Promise<TrainedClassifier | undefined> {
  const agents = labelsOf(given, ctx.config);
  // The latest correction of a text stands, and replaces the examples that have the same words.
  const latest = new Map(corrections.filter(({ label }) => agents.has(label)).map((each) => [keyOf(each.text), each]));
  const isKept = (text: string) => latest.size === 0 || !latest.has(keyOf(text));
  const examples = new Map([...given.examples].map(([label, texts]) => [label, texts.filter(isKept)]));
  for (const { text, label } of latest.values()) {
    if (!examples.has(label)) examples.set(label, []);
    examples.get(label)?.push(...Array<string>(CORRECTION_WEIGHT).fill(text));
  }
  for (const [label, texts] of examples) if (texts.length === 0) examples.delete(label);

  // Only the present model of corrections is kept, so that one that is forgotten leaves no trace on disk.
  const ofCorrections = new Cache<Trained>("corrected", ctx);
  if (latest.size === 0) await ofCorrections.prune(0);
  if (examples.size === 0) return undefined;
  const cache = latest.size > 0 ? ofCorrections : new Cache<Trained>("router", ctx);
  const { embeddings } = ctx.config;
  // Corrections are left out of a large set's calibration, until they are a good part of it.
  const base = 2 * latest.size < countOf(given.examples) ? baseOf(given.examples) : undefined;
  const calibrated = textsOf(base ?? examples).flat();
  const embedded = embeddings ? await embedExamples(embeddings, calibrated, textsOf(examples).flat(), ctx) : undefined;
  const key = digest(JSON.stringify([embedded?.id, base && [...base], ...examples]));
  let model = await cache.read(key);
  if (!model) {
    const started = performance.now();
    const [words, calibrations] = await Promise.all([
      trainInPool(examples, ctx.signal),
      base ? calibrationsOf(base, embedded, ctx) : validateInPool({ examples, embedded }, ctx.signal),
    ]);
    model = { ...words, ...calibrations };
    await cache.write(key, model, latest.size > 0 ? 1 : KEPT);
    const duration = Math.round(performance.now() - started);
    ctx.log.debug({ labels: examples.size, corrections: latest.size, duration }, "trained the classifier");
  }
  const classifier = new Classifier({ examples, embedded }, model);
  const { labels } = classifier;
  return {
    classifier,
    agents: labels.map((label) => agents.get(label) as string),
    corrected: new Map([...latest].map(([key, { label }]) => [key, labels.indexOf(label)])),
  };
}

async function calibrationsOf(
  examples: Examples,
  embedded: (Embedded & { id: string }) | undefined,
  ctx: Context,
): Promise<Calibrations> {
  const cache = new Cache<Calibrations>("calibration", ctx);
  const key = digest(JSON.stringify([embedded?.id, ...examples]));
  const cached = await cache.read(key);
  if (cached) return cached;
  const calibrations = await validateInPool({ examples, embedded }, ctx.signal);
  await cache.write(key, calibrations, KEPT);
  ctx.log.debug({ examples: countOf(examples) }, "calibrated the classifier");
  return calibrations;
}
