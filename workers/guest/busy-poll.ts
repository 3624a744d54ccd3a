import { setImmediate } from "node:timers";

/** Milliseconds to poll for. It is about what two processes spend on waking each other. */
const WINDOW = 0.05;
const MAX_SKIPS = 1023;

/**
 * Keeps the event loop from sleeping for a moment after a line was sent, since a quick answer takes less time and CPU
 * than a sleep and a wake. Each poll that is in vain doubles the number that are skipped, so a slow peer or a machine
 * with no spare core costs one window in a thousand lines. Timers and other sockets are served meanwhile.
 */
export class BusyPoll {
  /** When the present poll ends, if there is one. */
  private deadline: number | undefined;
  private isScheduled = false;
  /** How many polls the latest miss has cost, and how many of those are left to skip. */
  private penalty = 0;
  private skips = 0;

  constructor(private readonly now = () => Number(process.hrtime.bigint()) / 1e6) {}

  sent(): void {
    if (this.deadline !== undefined) return;
    if (this.skips > 0) return void this.skips--;
    this.deadline = this.now() + WINDOW;
    this.schedule();
  }

  received(): void {
    if (this.deadline !== undefined) this.end(this.now() <= this.deadline);
  }

  /** While an immediate is pending, Node asks the system for events without waiting for any. */
  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(this.poll);
  }

  private readonly poll = (): void => {
    this.isScheduled = false;
    if (this.deadline === undefined) return;
    if (this.now() > this.deadline) this.end(false);
    else this.schedule();
  };

  private end(wasAnswered: boolean): void {
    this.deadline = undefined;
    this.penalty = wasAnswered ? this.penalty >> 1 : Math.min(2 * this.penalty + 1, MAX_SKIPS);
    this.skips = wasAnswered ? 0 : this.penalty;
  }
}
