import { ConclaveError } from "../../protocol/errors.js";
import type { Chunk, Context } from "../../protocol/plugin/context.js";
import type { Failure, HostFrame } from "../frames.js";
import type { Backlog } from "./backlog.js";
import { type Callbacks, operate } from "./operations.js";

/** The operations that one guest is waiting for, with the signals and streams that cross back to it. */
export class Errands {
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
  start(id: number, ctx: Context, hasEnded: boolean, name: string, args: unknown[], size: number): void {
    const run = () => this.backlog.hold(size, () => operate(ctx, hasEnded, name, args, this.callbacks(id)));
    if (id === 0) run().catch(() => {});
    else this.answer(id, run);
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

  private async answer(id: number, run: () => unknown): Promise<void> {
    try {
      const value = await run();
      this.send(value === undefined ? ["answer", id] : ["answer", id, value]);
    } catch (error) {
      this.send(["refuse", id, ConclaveError.from(error).toJSON()]);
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
