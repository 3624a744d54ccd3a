import { pooled } from "../pool/pool.js";
import { compileNative, type PatternJob, within } from "./job.js";

export type Order = { url: string; setting: unknown; input: unknown; milliseconds: number };

/** JavaScript's engine is far faster unless it backtracks, so it goes first, for this share of the time. */
const NATIVE_SHARE = 0.1;

export const matchInPool = pooled(import.meta.url, match);

/**
 * Runs a job in a thread. The request and the result are JSON text, which costs the host less than a structured clone.
 */
export async function match(order: string): Promise<string> {
  return JSON.stringify((await perform(JSON.parse(order))) ?? null);
}

/** Gives undefined if the job is out of time. */
async function perform({ url, setting, input, milliseconds }: Order) {
  const { patternJob: job } = (await import(url)) as { patternJob: PatternJob<unknown, unknown, unknown> };
  // The host imports this file too, and has no use for that engine.
  const { compileLinear } = await import("./linear.js");
  const native = job.prepare(setting, compileNative);
  let hasLinear = false;
  const linear = job.prepare(setting, (source, flags) => {
    const pattern = compileLinear(source, flags);
    hasLinear ||= !(pattern instanceof RegExp);
    return pattern;
  });
  if (!hasLinear) return within(milliseconds, () => native(input));
  const done = within(milliseconds * NATIVE_SHARE, () => native(input));
  return done ?? within(milliseconds * (1 - NATIVE_SHARE), () => linear(input));
}
