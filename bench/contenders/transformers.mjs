import { pipeline } from "@huggingface/transformers";
import { EMBEDDING_MODEL, summarise } from "../work.mjs";

const BATCH = 8;

/** A batch is padded to its longest text, so the texts are sorted by length first. */
export async function embeddings() {
  const extract = await pipeline("feature-extraction", EMBEDDING_MODEL, { dtype: "fp32" });
  return async (texts) => {
    const order = [...texts.keys()].sort((a, b) => texts[a].length - texts[b].length);
    const vectors = [];
    for (let start = 0; start < order.length; start += BATCH) {
      const places = order.slice(start, start + BATCH);
      const batch = places.map((place) => texts[place]);
      const found = (await extract(batch, { pooling: "mean", normalize: true })).tolist();
      for (const [i, place] of places.entries()) vectors[place] = found[i];
    }
    return summarise(vectors);
  };
}
