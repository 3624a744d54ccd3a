import { ConclaveError } from "../../protocol/errors.js";

/** A put's new revision, or null. */
export type Outcome = number | null;

type Waiter<W> = { write: W; resolve(outcome: Outcome): void; reject(error: unknown): void };

/** Bounds how long one commit keeps other processes waiting. */
const MAX_GROUP = 1000;

/** Commits together, and in order, the writes made in one turn of the event loop or during the previous commit. */
export class GroupCommit<W> {
  private readonly waiting: Waiter<W>[] = [];
  private draining?: Promise<void>;
  private closed = false;

  constructor(private readonly commit: (writes: W[]) => Outcome[] | Promise<Outcome[]>) {}

  add(write: W): Promise<Outcome> {
    this.checkOpen();
    this.draining ??= this.drain();
    return new Promise((resolve, reject) => this.waiting.push({ write, resolve, reject }));
  }

  checkOpen(): void {
    if (this.closed) throw new ConclaveError("UNAVAILABLE", "the store is closed");
  }

  /** Refuses new writes and waits for those already taken. */
  async close(): Promise<void> {
    this.closed = true;
    await this.draining;
  }

  private async drain(): Promise<void> {
    do {
      await new Promise((resolve) => setImmediate(resolve));
      const group = this.waiting.splice(0, MAX_GROUP);
      try {
        const outcomes = await this.commit(group.map(({ write }) => write));
        for (const [index, { resolve }] of group.entries()) resolve(outcomes[index] ?? null);
      } catch (error) {
        for (const { reject } of group) reject(error);
      }
    } while (this.waiting.length);
    this.draining = undefined;
  }
}
