// A router makes the same few calls in every run, and has no effect of its own. So in a run's first attempt, the calls
// of a coordinator that `forwards` are recorded with fewer writes than others.
import { isDeepStrictEqual } from "node:util";
import { STORE } from "../../../config/plan.js";
import type { Call } from "../../../protocol/call/call.js";
import type { Json } from "../../../protocol/json.js";
import { sharedTurn } from "../../../protocol/util/turns.js";
import type { Step } from "../../../protocol/wire/step.js";

/** A step that is not stored yet. `write` stores it as any other, and never rejects. */
export type Unstored<T = Step> = { step: T; write(): Promise<void> };

/**
 * A router stores its conversation last, so the record of its own answer follows at once and stands for this one. A
 * later attempt reads what is stored before it writes, and records both. A put with options may be conditional, and
 * would then get another answer if it were repeated.
 */
export function isPlainPut({ to, request: { operation, input } }: Call): boolean {
  return to === STORE && operation?.kind === "service" && operation.method === "put" && !(input as unknown[])[3];
}

/**
 * Whether the run may end with this answer at once. Its caller must be the run's first call, with no middleware or
 * stream that could get the answer early, no other call under way, and no conversation to store.
 */
export function mayEndRun({ parent, request, run }: Call): boolean {
  if (!parent || parent.parent || parent.settled || parent.request.sink || parent.children?.length) return false;
  const isFirst = !parent.request.upstream && !parent.request.operation;
  return isFirst && !request.detached && !request.operation && run.conversation === undefined;
}

/**
 * Keeps back a step whose answer a forwarder has heard, so that the run's own record can hold it. If the run has not
 * ended by the next turn of the loop, the step is stored apart.
 */
export class HeldStep {
  private held: Unstored | undefined;
  private writing: Promise<void> | undefined;

  hold(step: Unstored): void {
    this.release();
    this.held = step;
    void sharedTurn().then(() => void this.release());
  }

  /** Stores the step apart. Gives a promise until it is stored. */
  release(): Promise<void> | undefined {
    const { held } = this;
    if (!held) return this.writing;
    this.held = undefined;
    const writing = Promise.all([this.writing, held.write()]).then(() => {
      if (this.writing === writing) this.writing = undefined;
    });
    this.writing = writing;
    return writing;
  }

  /** Gives up the step, if its input and output are the run's own. */
  take(input: Json, output: Json): Unstored | undefined {
    const { held } = this;
    if (!held || !isDeepStrictEqual(held.step.input, input) || !isDeepStrictEqual(held.step.output, output)) return;
    this.held = undefined;
    return held;
  }
}
