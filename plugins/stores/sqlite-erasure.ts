import { DelayedErasure } from "./disk.js";
import { whenFree } from "./sqlite-locks.js";

const DELAY = 1000;
/** Milliseconds between the steps of a sweep, and the most that closing spends on them. */
const [SWEEP_PAUSE, SWEEP_AT_CLOSE] = [250, 200];

export interface ErasureDeps {
  file: string;
  /** Takes a step of the sweep, and returns whether there is more to do. */
  sweepOn(): boolean;
  /** Returns whether that succeeded. It fails while another process uses the log. */
  emptyLog(): boolean;
}

/** Decides when the copies of cleared records leave the disk: those in the write-ahead log, and those that a sweep finds. */
export class Erasure {
  private readonly emptying: DelayedErasure;
  private readonly sweeping: DelayedErasure;
  private hasCleared = false;

  constructor(
    private readonly deps: ErasureDeps,
    isSweepDue: boolean,
  ) {
    this.emptying = new DelayedErasure(() => {
      if (!deps.emptyLog()) this.emptying.schedule(DELAY);
    });
    this.sweeping = new DelayedErasure(() => {
      if (deps.sweepOn()) this.sweeping.schedule(SWEEP_PAUSE);
      else this.emptying.schedule(0);
    });
    if (isSweepDue) this.sweeping.schedule(DELAY);
  }

  noteClear(): void {
    this.hasCleared = true;
    this.sweeping.schedule(DELAY);
    this.emptying.schedule(DELAY);
  }

  /** The next process goes on with a sweep that fails here, or takes too long. */
  async close(): Promise<void> {
    this.sweeping.cancel();
    this.emptying.cancel();
    const deadline = performance.now() + SWEEP_AT_CLOSE;
    for (let isDue = this.hasCleared; isDue && performance.now() < deadline; ) {
      isDue = await whenFree(this.deps.file, this.deps.sweepOn, SWEEP_AT_CLOSE).catch(() => false);
    }
  }
}
