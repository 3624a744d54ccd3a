import type { Call } from "../../protocol/call/call.js";
import { now } from "../../protocol/call/clock.js";
import { LONGEST_TIMER } from "../../protocol/settings/schemas.js";

/** Sweeps are at least this many milliseconds apart, which bounds their cost when many deadlines are near. */
const RESOLUTION = 5;

const byAge = (a: Call, b: Call): number => a.clock.startedAt - b.clock.startedAt || a.hops - b.hops;

/** The calls that have not settled. One timer watches all their deadlines: a timer each would double a call's cost. */
export class InFlight {
  /** An array, with each call's place kept on it. V8 holds on to what has left a long-lived Set until a full collection. */
  private readonly live: Call[] = [];
  private timer: NodeJS.Timeout | undefined;
  private alarm = Number.POSITIVE_INFINITY;
  private onEmpty: (() => void)[] = [];

  /** Callers before their callees. */
  get calls(): Call[] {
    return this.live.toSorted(byAge);
  }

  add(call: Call): void {
    if (call.clock.deadline < this.alarm) this.arm(call.clock.deadline);
    if (call.inFlightIndex !== undefined) return;
    // The timer keeps the process alive only while there is a call for it to end.
    if (this.live.length === 0) this.timer?.ref();
    call.inFlightIndex = this.live.push(call) - 1;
  }

  delete(call: Call): void {
    const index = call.inFlightIndex;
    if (index === undefined) return;
    const last = this.live.pop() as Call;
    if (last !== call) {
      this.live[index] = last;
      last.inFlightIndex = index;
    }
    call.inFlightIndex = undefined;
    if (this.live.length > 0) return;
    this.timer?.unref();
    if (this.onEmpty.length) for (const resolve of this.onEmpty.splice(0)) resolve();
  }

  /** Resolves once nothing is in flight, and what the last answers set off has had its turn to start more. */
  async idle(): Promise<void> {
    do {
      if (this.live.length) await new Promise<void>((resolve) => this.onEmpty.push(resolve));
      await new Promise(setImmediate);
    } while (this.live.length);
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
    for (const call of this.live) {
      if (call.clock.deadline <= time) late.push(call);
      else next = Math.min(next, call.clock.deadline);
    }
    if (next < this.alarm) this.arm(next);
    // Callers go first, so the outermost late call is the one that gets named.
    for (const call of late.sort(byAge)) if (!call.settled) call.expire();
  }
}
