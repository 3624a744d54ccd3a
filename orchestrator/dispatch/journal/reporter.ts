import type { Call } from "../../../protocol/call/call.js";
import type { Run } from "../../../protocol/call/run.js";
import type { Json } from "../../../protocol/json.js";
import type { Outcome } from "../../../protocol/wire/step.js";
import { digest } from "./keys.js";

/**
 * Stands in for the store in a worker's part of a run that is not recorded. It tells the sender of the finished calls
 * before and after each effect, so that a call that is cut off and sent again takes the same path, and repeats none.
 */
export class Reporter {
  private unsent: Outcome[] = [];
  private latest: Promise<void> | undefined;

  constructor(private readonly send: NonNullable<Run["report"]>) {}

  add(outcome: Outcome): void {
    this.unsent.push(outcome);
  }

  /** Resolves when the sender has all that was added. The first is sent even if empty, so that the sender reports too. */
  flush(): Promise<void> {
    if (this.unsent.length > 0 || !this.latest) this.latest = this.send(this.unsent.splice(0));
    return this.latest;
  }

  /** Holds an effect back, with its timeout stopped, until the sender knows what led to it. */
  gate(call: Call, proceed: (payload: Json) => void): (payload: Json) => void {
    if (!call.isEffectful) return proceed;
    return (payload) => {
      const restartClock = call.stopClock();
      const go = () => {
        restartClock?.();
        if (!call.settled) proceed(payload);
      };
      this.flush()
        .then(go)
        .catch((error) => call.reject(error));
    };
  }
}

/** A value from `ctx.decide`, in the form in which steps go between processes. No call has its key. */
export function decisionOutcome(callKey: string, name: string, value: Json): Outcome {
  const key = `${callKey}/#${digest(name)}`;
  return { id: key, step: { key, path: [], startedAt: 0, duration: 0, input: null, decisions: { [name]: value } } };
}
