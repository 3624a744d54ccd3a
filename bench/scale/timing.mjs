import { cpuTime } from "../cpu.mjs";

const ROUNDS = 3;

/**
 * The CPU time of one call of `work`, in this process and its children. With `times`, it is the mean of that many calls
 * in the quickest of three rounds, which leaves out compiling and the indexes that a first call builds.
 */
export async function timed(work, times) {
  let [least, calls] = [Infinity, 0];
  for (let round = 0; round < (times ? ROUNDS : 1); round++) {
    const before = cpuTime();
    for (let i = 0; i < (times ?? 1); i++) await work(calls++);
    least = Math.min(least, (cpuTime() - before) / (times ?? 1));
  }
  return { ms: least };
}
