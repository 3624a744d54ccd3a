import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";

/** How long new calls wait for a sign of life before they go to another worker. */
const CHECK_TIMEOUT = 50;

/** Tells whether a guest's event loop still turns. */
export class Heartbeat {
  /** Set from `check` until the guest answers or counts as blocked. */
  pendingCheck?: Promise<void>;
  isBlocked = false;
  private readonly unanswered: (() => void)[] = [];

  constructor(private readonly ping: () => void) {}

  /** Pings, and says whether the answer came in time. */
  answersWithin(ms: number): Promise<boolean> {
    this.ping();
    const answered = new Promise<boolean>((resolve) => this.unanswered.push(() => resolve(true)));
    return Promise.race([answered, wait(ms).then(() => false)]);
  }

  /** A call that has timed out may be in an endless loop, and the next should not be sent after it. */
  check(): void {
    if (this.isBlocked) return;
    this.pendingCheck ??= this.answersWithin(CHECK_TIMEOUT).then((isAlive) => {
      this.isBlocked = !isAlive && this.unanswered.length > 0;
      this.pendingCheck = undefined;
    });
  }

  pong(): void {
    this.isBlocked = false;
    this.unanswered.shift()?.();
  }
}

/** Waits, and then lets the event loop turn: if the host was the busy one, a guest's answer has yet to be read. */
export async function wait(ms: number): Promise<void> {
  await delay(ms, undefined, { ref: false });
  await nextTurn();
}
