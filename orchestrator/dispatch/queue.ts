import type { Call } from "../../protocol/call/call.js";
import { now } from "../../protocol/call/clock.js";
import { pathOf, serialCallersOf } from "../../protocol/call/lineage.js";
import type { Handler } from "../../protocol/call/transport.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { LONGEST_TIMER } from "../../protocol/settings/schemas.js";

interface Waiter {
  call: Call;
  payload: Json;
  restartClock: (() => void) | undefined;
  previous?: Waiter;
  next?: Waiter;
}

/** Lets a bounded number of calls run, and holds a bounded number more in arrival order. */
export class Queue {
  limit = 0;
  capacity = 0;
  /** Milliseconds that an ended call may keep its place. After that the waiting calls, whose timeouts are stopped, fail. */
  stuckAfter = Number.POSITIVE_INFINITY;
  running = 0;
  waiting = 0;
  /** The call that is running, when only one may. */
  holder: Call | undefined;
  private first: Waiter | undefined;
  private last: Waiter | undefined;
  /** The call that took the last free place. */
  private latest: Call | undefined;
  private stall: NodeJS.Timeout | undefined;
  private isAdvancing = false;

  /** `start` must call `leave` once for each call that it is given. */
  constructor(
    private readonly start: Handler,
    /** False for a queue that only stands in front of the plugin's own. */
    private readonly isOfPlugin = true,
  ) {}

  /** Whether a call that ended long ago still keeps the last place. */
  get isStuck(): boolean {
    const endedAt = this.latest?.endedAt;
    return endedAt !== undefined && now() - endedAt >= this.stuckAfter;
  }

  enter(call: Call, payload: Json): void {
    if (this.running < this.limit && !this.first) return void this.admit(call, payload);
    if (this.wouldDeadlock(call)) {
      const message = `"${call.to}" is serial, and is itself waiting for this call: ${pathOf(call).join(" -> ")}`;
      return void call.reject(new ConclaveError("HOP_LIMIT", message));
    }
    if (this.waiting >= this.capacity) {
      const message = `"${call.to}" has ${this.waiting} calls waiting already (maxQueue)`;
      return void call.reject(new ConclaveError("OVERLOADED", message));
    }
    const waiter: Waiter = { call, payload, restartClock: call.stopClock(), previous: this.last };
    this.stall ??= this.watch();
    if (this.last) this.last.next = waiter;
    else this.first = waiter;
    this.last = waiter;
    this.waiting++;
    call.queue = this;
    call.onSettle(() => call.queue === this && this.remove(waiter));
  }

  leave(): void {
    this.running--;
    this.holder = this.latest = undefined;
    if (this.first) this.advance();
  }

  /** A loop and not recursion, since calls that finish at once would otherwise nest as deep as the queue is long. */
  advance(): void {
    if (this.isAdvancing) return;
    this.isAdvancing = true;
    while (this.first && this.running < this.limit) {
      const waiter = this.first;
      this.remove(waiter);
      this.admit(waiter.call, waiter.payload);
    }
    this.isAdvancing = false;
  }

  private admit(call: Call, payload: Json): void {
    if (++this.running >= this.limit) this.latest = call;
    if (this.limit === 1) {
      this.holder = call;
      call.exclusive = this.isOfPlugin;
    }
    this.start(call, payload);
  }

  private remove({ call, restartClock, previous, next }: Waiter): void {
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    this.waiting--;
    call.queue = undefined;
    restartClock?.();
    if (this.first) return;
    clearTimeout(this.stall);
    this.stall = undefined;
  }

  private watch(): NodeJS.Timeout | undefined {
    const check = () => {
      if (this.isStuck) this.giveUp();
      this.stall = this.first && this.watch();
    };
    return this.stuckAfter <= LONGEST_TIMER ? setTimeout(check, this.stuckAfter / 2) : undefined;
  }

  /** Fails every call that waits. */
  giveUp(): void {
    const waiting: Call[] = [];
    for (let waiter = this.first; waiter; waiter = waiter.next) waiting.push(waiter.call);
    for (const call of waiting) {
      call.abort(new ConclaveError("TIMEOUT", `"${call.to}" is held up by an earlier call that has not stopped`));
    }
  }

  private wouldDeadlock(call: Call): boolean {
    if (!this.holder) return false;
    const holding = serialCallersOf(call);
    return holding.includes(call.to) || (holding.length > 0 && waitsFor(this.holder, call, new Set()));
  }
}

/** Whether `waiter` needs `call` to finish, through its own requests or through the queues that they wait in. */
function waitsFor(waiter: Call | undefined, call: Call, seen: Set<Call>): boolean {
  if (waiter === call) return true;
  if (!waiter || waiter.settled || seen.has(waiter)) return false;
  seen.add(waiter);
  for (const child of waiter.children ?? []) if (!child.request.detached && waitsFor(child, call, seen)) return true;
  return waitsFor(waiter.queue?.holder, call, seen);
}
