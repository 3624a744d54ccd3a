import { setImmediate as nextTurn } from "node:timers/promises";

/** How many cases may be begun ahead of a slow one, for each that runs. Their results wait in memory to keep the order. */
const LOOKAHEAD = 32;
/** Milliseconds between yields to the event loop. Without them, agents that do no I/O would block Ctrl-C. */
const YIELD_INTERVAL = 100;

/** Runs tasks `concurrency` at a time, and those of one conversation one after another. */
export class Schedule {
  private running = 0;
  private readonly waiting: (() => void)[] = [];
  private readonly latest = new Map<string, Promise<unknown>>();

  constructor(private readonly concurrency: number) {}

  run<T>(task: () => Promise<T>, conversation?: string): Promise<T> {
    if (conversation === undefined) return this.inSlot(task);
    const done = (this.latest.get(conversation) ?? Promise.resolve()).then(() => this.inSlot(task));
    this.latest.set(conversation, done);
    return done.finally(() => this.latest.get(conversation) === done && this.latest.delete(conversation));
  }

  /** Yields each item's result in the order of the items. If it ends early, it calls `stop` and waits for the rest. */
  async *inOrder<T, R>(items: AsyncIterable<T>, begin: (item: T) => Promise<R>, stop: () => void): AsyncGenerator<R> {
    const begun: Promise<R>[] = [];
    let yieldedAt = performance.now();
    try {
      for await (const item of items) {
        const result = begin(item);
        // A failure is thrown when its turn comes.
        result.catch(() => {});
        if (begun.push(result) >= this.concurrency * LOOKAHEAD) yield await (begun.shift() as Promise<R>);
        if (performance.now() - yieldedAt < YIELD_INTERVAL) continue;
        await nextTurn();
        yieldedAt = performance.now();
      }
      for (let next = begun.shift(); next; next = begun.shift()) yield await next;
    } finally {
      if (begun.length) stop();
      await Promise.allSettled(begun);
    }
  }

  private async inSlot<T>(task: () => Promise<T>): Promise<T> {
    if (this.running < this.concurrency) this.running++;
    else await new Promise<void>((start) => this.waiting.push(start));
    try {
      return await task();
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else this.running--;
    }
  }
}
