import { ConclaveError } from "../../protocol/errors.js";
import type { Chunk, Reply } from "../../protocol/plugin/context.js";
import type { Failure, HostFrame } from "../frames.js";
import type { Backlog } from "./backlog.js";
import { type Callbacks, operate } from "./operations.js";
import { keepError, type Scope } from "./scope.js";

/** The operations that one guest is waiting for, with the signals and streams that cross back to it. */
export class PendingOperations {
  private readonly controllers = new Map<number, AbortController>();
  private readonly receipts = new Map<number, (failure: Failure | null) => void>();
  private lastReceipt = 0;
  private isClosed = false;

  constructor(
    private readonly backlog: Backlog,
    private readonly send: (frame: HostFrame) => void,
    private readonly toError: (failure: Failure) => ConclaveError,
  ) {}

  /** Operation 0 gets no answer, so what it throws at once is thrown here. */
  start(id: number, scope: Scope, hasEnded: boolean, name: string, args: unknown[], size: number): void {
    const work = () => operate(scope.ctx, hasEnded, name, args, this.callbacks(id));
    if (id !== 0) this.answer(id, scope, name, () => this.backlog.track(size, work));
    // Usage takes no room in the backlog, and must be counted even when that is full.
    else if (name === "addUsage") work();
    else this.backlog.track(size, work).catch(() => {});
  }

  cancel(id: number): void {
    this.controllers.get(id)?.abort();
  }

  received(receipt: number, failure: Failure | null): void {
    this.receipts.get(receipt)?.(failure);
  }

  close(): void {
    this.isClosed = true;
    for (const controller of this.controllers.values()) controller.abort();
    for (const receive of this.receipts.values()) receive(null);
  }

  private async answer(id: number, scope: Scope, name: string, run: () => unknown): Promise<void> {
    try {
      const value = await run();
      if (name === "ask" && !(value as Reply).ok)
        keepError(scope, id, (value as { error: Error }).error.cause as Error);
      this.send(value === undefined ? ["answer", id] : ["answer", id, value]);
    } catch (thrown) {
      const error = ConclaveError.from(thrown);
      keepError(scope, id, error);
      this.send(["refuse", id, error.toJSON()]);
    } finally {
      this.controllers.delete(id);
    }
  }

  private callbacks(id: number): Callbacks {
    return {
      signal: (isAborted) => {
        const controller = new AbortController();
        if (isAborted) controller.abort();
        this.controllers.set(id, controller);
        return controller.signal;
      },
      details: (details) => this.send(["details", id, details]),
      receive: async (chunk: Chunk) => {
        if (this.isClosed) return;
        const receipt = ++this.lastReceipt;
        this.send(["chunk", id, receipt, chunk]);
        const failure = await new Promise<Failure | null>((resolve) => this.receipts.set(receipt, resolve));
        this.receipts.delete(receipt);
        if (failure) throw this.toError(failure);
      },
    };
  }
}
