import { ConclaveError } from "../../protocol/errors.js";
import { backoff } from "../../protocol/util/backoff.js";

const PAUSES = { first: 50, longest: 30_000 };
/** From this many crashes in a row, calls fail at once instead of waiting for the next worker. */
const GIVE_UP_AT = 5;

/** Paces the restarts of one plugin. The first is immediate; each further crash in a row doubles the pause. */
export class Restarts {
  private streak = 0;
  private until = 0;
  private cause = "";

  constructor(private readonly name: string) {}

  /** Milliseconds until a worker may start. */
  get wait(): number {
    return Math.max(0, this.until - Date.now());
  }

  failed({ message }: Error): void {
    this.cause = message;
    this.until = ++this.streak > 1 ? Date.now() + backoff(this.streak - 2, PAUSES) : 0;
  }

  recovered(): void {
    this.streak = this.until = 0;
  }

  /** The error for a call that should not wait. The call never ran, so it is safe to repeat. */
  refusal(): ConclaveError | undefined {
    if (this.streak < GIVE_UP_AT) return undefined;
    const message = `"${this.name}" has failed ${this.streak} times in a row and rests for ${this.wait} ms; last, ${this.cause}`;
    return new ConclaveError("UNAVAILABLE", message, { retryAfter: this.wait });
  }
}
