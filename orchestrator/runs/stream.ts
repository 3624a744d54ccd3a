import type { Json } from "../../protocol/json.js";
import type { Chunk, Result } from "../../protocol/plugin/context.js";

/** Chunks that may wait unread before the writer is held back. */
const BUFFER = 64;

export type StartRun<T> = (
  onChunk: (chunk: Chunk) => Promise<void> | undefined,
  stop: AbortSignal,
) => Promise<Result<T>>;

/** A run's chunks as they come. Leaving the loop early cancels the run. How it ended is in `result`. */
export class RunStream<T = Json> implements AsyncIterable<Chunk> {
  readonly #result: Promise<Result<T>>;
  readonly #stop = new AbortController();
  #chunks: Chunk[] = [];
  #writers: (() => void)[] = [];
  #wakeReader: (() => void) | undefined;
  #isRead = false;
  #isAwaited = false;
  #isOver = false;

  constructor(start: StartRun<T>) {
    this.#result = start((chunk) => this.#push(chunk), this.#stop.signal).finally(() => {
      this.#isOver = true;
      this.#wakeReader?.();
    });
  }

  get result(): Promise<Result<T>> {
    this.#isAwaited = true;
    if (!this.#isRead) this.#releaseWriters();
    return this.#result;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk> {
    this.#isRead = true;
    try {
      while (this.#chunks.length || !this.#isOver) {
        if (this.#chunks.length === 0) {
          await new Promise<void>((resolve) => {
            this.#wakeReader = resolve;
          });
        }
        const batch = this.#chunks;
        this.#chunks = [];
        this.#releaseWriters();
        yield* batch;
      }
    } finally {
      if (!this.#isOver) this.#stop.abort();
    }
  }

  #push(chunk: Chunk): Promise<void> | undefined {
    this.#chunks.push(chunk);
    this.#wakeReader?.();
    // Somebody who only awaits the result would otherwise wait for ever on a full buffer.
    if (this.#chunks.length < BUFFER || (this.#isAwaited && !this.#isRead)) return undefined;
    return new Promise((resolve) => this.#writers.push(resolve));
  }

  #releaseWriters(): void {
    for (const release of this.#writers.splice(0)) release();
  }
}
