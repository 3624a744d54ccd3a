import type { Call } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";

/** Milliseconds that an answer waits for the code of its cancelled requests to stop. */
const WIND_DOWN = 200;

/** Stops the requests that a call leaves open when it succeeds, such as the losers of a race. */
export class Leftovers {
  private readonly stopping = new Map<Call, () => void>();

  /** Resolves when their code has stopped, so that what they report on the way out counts towards the caller. */
  stop(call: Call): Promise<void> | undefined {
    // A notify is meant to outlive its sender, and a write to a service must not be lost.
    const open = [...(call.children ?? [])].filter(
      ({ settled, request }) => !settled && !request.detached && request.operation?.kind !== "service",
    );
    if (open.length === 0) return undefined;
    const running = open.flatMap(runningCalls);
    const stopped = running.map((each) => new Promise<void>((resolve) => this.stopping.set(each, resolve)));
    const reason = new ConclaveError("CANCELLED", `cancelled because "${call.to}" has answered`);
    for (const child of open) child.abort(reason);
    const timer = setTimeout(() => running.forEach((each) => void this.codeStopped(each)), WIND_DOWN);
    return Promise.all(stopped).then(() => clearTimeout(timer));
  }

  codeStopped(call: Call): void {
    this.stopping.get(call)?.();
    this.stopping.delete(call);
  }
}

function runningCalls(call: Call): Call[] {
  const below = [...(call.children ?? [])].flatMap(runningCalls);
  return call.servedBy && !call.settled ? [call, ...below] : below;
}
