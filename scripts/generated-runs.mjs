// Run records for benchmarks, spread over 28 days.
const SPAN = 28 * 86_400_000;
/** When the earliest run began. */
export const first = Date.now() - SPAN;

/** Twelve words of 5,000, the first of which are by far the most common, and an order number. */
function record(n, total) {
  const words = Array.from({ length: 12 }, (_, at) => `w${Math.floor(5000 ** ((n * 0.618034 + at * 0.414214) % 1))}`);
  const details = { agent: `desk${n % 77}`, label: `label${n % 77}`, by: n % 20 ? "classifier" : "fallback" };
  const startedAt = Math.floor(first + (n * SPAN) / total);
  return {
    ...{ format: 1, id: `r${n}`, agent: "main", status: n % 1000 ? "done" : "failed", attempts: 1, crashes: 0 },
    ...{ input: `${words.join(" ")} A${n}`, startedAt, endedAt: startedAt + (n % 900) },
    result: { ok: true, output: "Thank you.", details, usage: { inputTokens: 90, outputTokens: 20 } },
  };
}

export async function fillWithRuns(store, total) {
  for (let from = 0; from < total; from += 2000) {
    const batch = Array.from({ length: Math.min(2000, total - from) }, (_, at) => record(from + at, total));
    await Promise.all(batch.map((run) => store.put(["runs"], run.id, run)));
  }
}
