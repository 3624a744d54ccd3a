import { requestVectors } from "../../plugins/embeddings/request.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import { headOf } from "../loop/text.js";
import { Cache, digest } from "./cache.js";
import { dot, type Embedded, toUnit } from "./classifier/meanings.js";
import { sample } from "./classifier/sample.js";

/**
 * Texts on no desk's subject. Their vectors show how alike the model finds unrelated texts, and whether it is still
 * the model that filled the cache.
 */
const PROBES = [
  "The glacier carved a valley long before anyone lived there.",
  "She tuned the cello between the second and third movements.",
  "Octopuses have three hearts.",
  "Let x be a prime greater than two.",
  "Knead the dough until it springs back.",
  "Was the old king ever fond of poetry?",
];
const BATCH = 64;
const MAX_TEXT = 2000;
/** A hosted model's vectors vary a little from call to call. */
const SAME_MODEL = 0.999;

/** `id` is made when the cache is started, and so names the model. Vectors are kept under a hash of their text. */
type Saved = { id: string; probes: Float32Array[]; vectors: Map<string, Float32Array> };

export async function embed(model: string, texts: string[], ctx: Pick<Context, "request">): Promise<Float32Array[]> {
  const vectors = await requestVectors(
    model,
    texts.map((text) => headOf(text, MAX_TEXT)),
    ctx,
  );
  return vectors.map((vector) => toUnit(Float32Array.from(vector)));
}

/** Embeds the texts that are not cached, and leaves only these in the cache. The baseline is that of `calibrated`. */
export async function embedExamples(
  model: string,
  calibrated: string[],
  others: string[],
  ctx: Context,
): Promise<Embedded & { id: string }> {
  const cache = new Cache<Saved>("vectors", ctx);
  const key = digest(model);
  const probes = await embed(model, PROBES, ctx);
  const cached = await cache.read(key);
  const isSame = cached?.probes.every(
    (probe, i) => probe.length === probes[i]?.length && dot(probe, probes[i]) > SAME_MODEL,
  );
  const known: Saved = cached && isSame ? cached : { id: digest(probes.join()), probes, vectors: new Map() };

  const hashes = new Map([...new Set([...calibrated, ...others])].map((text) => [text, digest(text)]));
  // Texts of like length are padded least.
  const missing = [...hashes].filter(([, hash]) => !known.vectors.has(hash)).sort(([a], [b]) => a.length - b.length);
  for (let start = 0; start < missing.length; start += BATCH) {
    const batch = missing.slice(start, start + BATCH);
    const vectors = await embed(
      model,
      batch.map(([text]) => text),
      ctx,
    );
    if (vectors.some(({ length }) => length === 0 || length !== probes[0]?.length)) {
      throw new ConclaveError("INVALID_OUTPUT", `"${model}" gave vectors that are empty or differ in length`);
    }
    for (const [i, [, hash]] of batch.entries()) known.vectors.set(hash, vectors[i] as Float32Array);
  }
  const vectorOf = (hash: string) => known.vectors.get(hash) as Float32Array;
  if (missing.length > 0 || known.vectors.size > hashes.size) {
    const vectors = new Map([...hashes.values()].map((hash) => [hash, vectorOf(hash)]));
    await cache.write(key, { ...known, vectors }, 1);
  }

  const vectors = new Map([...hashes].map(([text, hash]) => [text, vectorOf(hash)]));
  const cosines = sample(calibrated, 200).flatMap((text) =>
    known.probes.map((probe) => dot(probe, vectors.get(text) as Float32Array)),
  );
  const baseline = Math.min(0.99, cosines.reduce((a, b) => a + b, 0) / cosines.length);
  return { id: known.id, vectors, baseline };
}
