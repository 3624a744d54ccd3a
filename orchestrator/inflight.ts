import { type Call, now } from "../protocol/call.js";

/** Sweeps are at least this many milliseconds apart, which bounds their cost when many deadlines are near. */
const RESOLUTION = 5;
const LONGEST_TIMER = 2 ** 31 - 1;

/** The calls that have not settled. One timer watches all their deadlines: a timer each would double a call's cost. */
export class InFlight {
  readonly calls = new Set<Call>();
  private timer: NodeJS.Timeout | undefined;
  private alarm = Number.POSITIVE_INFINITY;
  private onEmpty: (() => void)[] = [];

  add(call: Call): void {
    // The timer keeps the process alive only while there is a call for it to end.
    if (this.calls.size === 0) this.timer?.ref();
    this.calls.add(call);
    if (call.deadline < this.alarm) this.arm(call.deadline);
  }

  delete(call: Call): void {
    this.calls.delete(call);
    if (this.calls.size > 0) return;
    this.timer?.unref();
    if (this.onEmpty.length) for (const resolve of this.onEmpty.splice(0)) resolve();
  }

  /** Resolves once nothing is in flight, and what the last answers set off has had its turn to start more. */
  async idle(): Promise<void> {
    do {
      if (this.calls.size) await new Promise<void>((resolve) => this.onEmpty.push(resolve));
      await new Promise(setImmediate);
    } while (this.calls.size);
  }

  close(): void {
    clearTimeout(this.timer);
  }

  private arm(deadline: number): void {
    clearTimeout(this.timer);
    this.alarm = deadline;
    this.timer = setTimeout(() => this.sweep(), Math.min(LONGEST_TIMER, Math.max(RESOLUTION, deadline - now())));
  }

  private sweep(): void {
    this.timer = undefined;
    this.alarm = Number.POSITIVE_INFINITY;
    const time = now();
    let next = Number.POSITIVE_INFINITY;
    const late: Call[] = [];
    for (const call of this.calls) {
      if (call.deadline <= time) late.push(call);
      else next = Math.min(next, call.deadline);
    }
    if (next < this.alarm) this.arm(next);
    // Callers were added before their callees, so the outermost late call is the one that gets named.
    for (const call of late) if (!call.settled) call.expire();
  }
}
