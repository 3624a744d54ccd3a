import { setImmediate as nextTurn } from "node:timers/promises";
import { ConclaveError } from "../errors.js";
import { type Cost, costOf } from "./cost.js";
import { compileNative, type PatternJob, within } from "./job.js";
import type { Order } from "./thread.js";

/** The steps that patterns may take in one turn of the event loop: some 10 ms. */
const TURN_STEPS = 5_000_000;
/** A job whose worst case is more than that gets this long on the host, where ordinary text ends far sooner. */
const TRIAL_MS = 10;
/** Characters. Longer text is not worth a trial. */
const MAX_TRIAL_SIZE = 500_000;
/** In a thread, a job gets this long, and as much again for each million characters. */
const LIMIT_MS = 2000;

/** Its signal is read only when a job goes to a thread, since making one is slow. */
export type Cancellable = { readonly signal?: AbortSignal };

let spent = 0;
let turn: Promise<void> | undefined;

/**
 * Runs a config's patterns so that no text can hold the host. A job that is cheap at its worst runs at once. Any other
 * has a short trial on the host, and then moves to a thread.
 */
export class PatternRunner<Setting, Input, Output> {
  private readonly work: (input: Input) => Output;
  private readonly costs: Cost[];
  /** The cost of the whole job, for each power of two of its size. */
  private readonly steps: number[] = [];

  /** `subject` names the patterns in an error. */
  constructor(
    private readonly job: PatternJob<Setting, Input, Output>,
    private readonly setting: Setting,
    private readonly subject: string,
  ) {
    this.costs = job.cost ? [job.cost(setting)] : [];
    this.work = job.prepare(setting, (source, flags) => {
      this.costs.push(costOf(source, flags));
      return compileNative(source, flags);
    });
  }

  /** Gives a promise only if it has to wait. */
  run(input: Input, caller: Cancellable = {}, size = sizeOf(input)): Output | Promise<Output> {
    if (!this.costs.length) return this.work(input);
    if (spent > TURN_STEPS) return endTurn().then(() => this.run(input, caller, size));
    const power = 32 - Math.clz32(size);
    this.steps[power] ??= this.costs.reduce((sum, cost) => sum + cost(2 ** power), 0);
    if (this.steps[power] <= TURN_STEPS) {
      spent += this.steps[power];
      return this.work(input);
    }
    const startedAt = performance.now();
    const done = size <= MAX_TRIAL_SIZE && within(TRIAL_MS, () => this.work(input));
    spent += ((performance.now() - startedAt) / TRIAL_MS) * TURN_STEPS;
    return done ? done.output : this.runInThread(input, size, caller);
  }

  private async runInThread(input: Input, size: number, { signal }: Cancellable): Promise<Output> {
    const milliseconds = LIMIT_MS * (1 + size / 1e6);
    const order: Order = { url: this.job.url, setting: this.setting, input, milliseconds };
    // Writing and reading a large value each get a turn to themselves, apart from the caller's own copying.
    const [{ matchInPool }] = await Promise.all([import("./thread.js"), nextTurn()]);
    const done: { output: Output } | null = JSON.parse(await matchInPool(JSON.stringify(order), signal));
    await nextTurn();
    if (done) return done.output;
    const problem = `${this.subject} took over ${Math.round(milliseconds / 1000)} s on ${size} characters`;
    const fix = "bound the pattern's repeats, or write it without lookaround and backreferences";
    throw new ConclaveError("TIMEOUT", `${problem}; ${fix}`, { retryable: false });
  }
}

/** Many cheap jobs in a row would hold the host as one dear job does, so they let other work in between. */
function endTurn(): Promise<void> {
  turn ??= nextTurn().then(() => {
    spent = 0;
    turn = undefined;
  });
  return turn;
}

/** The characters in all strings and keys, and a few for each other value. */
function sizeOf(value: unknown): number {
  if (typeof value === "string") return value.length + 1;
  if (typeof value !== "object" || value === null) return 8;
  let size = 1;
  if (Array.isArray(value)) for (const item of value) size += sizeOf(item);
  else for (const key in value) size += key.length + sizeOf((value as Record<string, unknown>)[key]);
  return size;
}
