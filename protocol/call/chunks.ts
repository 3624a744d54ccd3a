import { ConclaveError } from "../errors.js";
import type { Chunk } from "../plugin/context.js";
import type { Call } from "./call.js";

/** The writers that wait for room. They share one listener, or a long stream would leave one behind for each chunk. */
const waiting = new WeakMap<Call, Set<() => void>>();

/** Hands a chunk to the call's sender. Resolves when that has room for more, or when the call has ended. */
export async function writeChunk(call: Call, chunk: Chunk): Promise<void> {
  if (call.settled) return;
  try {
    const room = call.request.sink?.(chunk);
    if (!room) return;
    const writers = waiting.get(call) ?? new Set();
    await new Promise<void>((wake, reject) => {
      writers.add(wake);
      if (!waiting.has(call)) call.onSettle(() => writers.forEach((each) => void each()));
      waiting.set(call, writers);
      Promise.resolve(room)
        .then(wake, reject)
        .finally(() => writers.delete(wake));
    });
  } catch (error) {
    call.abort(ConclaveError.from(error));
  }
}
