export const range = (length) => Array.from({ length }, (_, i) => i);
export const named = (count, entry) => Object.fromEntries(range(count).map((i) => [`p${i}`, entry]));

/** Calls `add` with each number below `count`, many at a time. */
export async function fill(count, add, atOnce = 500) {
  for (let from = 0; from < count; from += atOnce) {
    await Promise.all(range(Math.min(atOnce, count - from)).map((i) => add(from + i)));
  }
}

/** Numbers from 0 to 1, always the same for one seed. */
function randomFrom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) >>> 1 || 1;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

const word = (n) => ((Math.floor(n) + 1) * 7919).toString(36);

/** Made-up words, drawn by Zipf's law. */
export function text(seed, words) {
  const random = randomFrom(seed);
  return Array.from({ length: words }, () => word(30_000 ** random())).join(" ");
}

/** Ten made-up words, of which each label favours its own few. */
export function labelledText(seed, label) {
  const random = randomFrom(seed);
  return Array.from({ length: 10 }, (_, i) => word(i % 3 ? 1000 + random() * 5000 : (label + random()) * 10)).join(" ");
}
