import { type Endpoint, type Remote, releaseProxy, wrap } from "comlink";
import type { ConclaveError } from "../../protocol/errors.js";
import { type Lifecycle, StepResult } from "../frames.js";

/** A guest's lifecycle, called through comlink. Unlike comlink's own, its calls settle when the guest dies. */
export class Control {
  private readonly remote: Remote<Lifecycle>;
  private readonly waiting = new Set<(error: ConclaveError) => void>();
  private listener?: (event: { data: unknown }) => void;
  private closedBy?: ConclaveError;

  constructor(private send?: (message: unknown) => void) {
    this.remote = wrap({
      postMessage: (message) => this.send?.(message),
      addEventListener: (_type, listener) => {
        this.listener = listener as typeof this.listener;
      },
    } as Endpoint);
  }

  get isBusy(): boolean {
    return this.waiting.size > 0;
  }

  call(step: (guest: Remote<Lifecycle>) => Promise<unknown>): Promise<StepResult> {
    return new Promise((resolve, reject) => {
      if (this.closedBy) throw this.closedBy;
      this.waiting.add(reject);
      step(this.remote)
        .finally(() => this.waiting.delete(reject))
        .then((outcome) => resolve(StepResult.parse(outcome)))
        .catch(reject);
    });
  }

  receive(message: unknown): void {
    this.listener?.({ data: message });
  }

  close(error: ConclaveError): void {
    this.closedBy = error;
    this.send = undefined;
    for (const reject of this.waiting) reject(error);
    this.waiting.clear();
    // Until it is released, comlink's registry holds the endpoint, and through it the whole worker.
    this.remote[releaseProxy]();
  }
}
