import type { Json } from "../../protocol/json.js";
import { asText } from "../loop/text.js";

/** Only a sample of a long question is hashed, since the hash only has to vary between questions. */
const MAX_SAMPLES = 256;

export type Shuffle = <T>(items: T[]) => T[];

/** Shuffles lists in place. The orders depend on the seed and the question alone, so a resumed run repeats them. */
export function shuffler(seed: number, question: Json): Shuffle {
  const text = asText(question);
  const stride = Math.ceil(text.length / MAX_SAMPLES);
  let state = mix(seed);
  for (let i = 0; i < text.length; i += stride) state = Math.imul(state ^ text.charCodeAt(i), 0x01000193);

  return <T>(items: T[]) => {
    for (let i = items.length - 1; i > 0; i--) {
      state = (state + 0x9e3779b9) | 0;
      const j = (mix(state) >>> 1) % (i + 1);
      const item = items[i] as T;
      items[i] = items[j] as T;
      items[j] = item;
    }
    return items;
  };
}

/** Spreads every bit of `x` over the result. */
function mix(x: number): number {
  const a = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
  const b = Math.imul(a ^ (a >>> 13), 0xc2b2ae35);
  return b ^ (b >>> 16);
}
