import { setImmediate as nextTurn } from "node:timers/promises";

/** Work that is no call, such as a run waiting for its turn or a record being written. Closing waits for it. */
export class Tasks {
  private count = 0;
  private readonly waiters: (() => void)[] = [];

  /** Work that is counted here is counted in `outer` too. */
  constructor(private readonly outer?: Tasks) {}

  get isIdle(): boolean {
    return this.count === 0;
  }

  track<T>(work: Promise<T>): Promise<T> {
    const end = () => this.end();
    this.begin();
    work.then(end, end);
    return work;
  }

  /** For work that calls `end` itself, which spares it a promise. */
  begin(): void {
    this.count++;
    this.outer?.begin();
  }

  end(): void {
    this.outer?.end();
    if (--this.count === 0) for (const wake of this.waiters.splice(0)) wake();
  }

  /** Also waits for the work that starts as the last ends. */
  async idle(): Promise<void> {
    while (this.count) {
      await new Promise<void>((wake) => this.waiters.push(wake));
      await nextTurn();
    }
  }
}
