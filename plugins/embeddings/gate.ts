// ONNX Runtime aborts the process if its thread is stopped in the middle of a call, as `process.exit` would do.

/** Two flags that the host and the thread share. */
export type Gate = Int32Array;

const [CLOSED, BUSY] = [0, 1];
/** Milliseconds for which an exiting process waits for the call in hand. */
const EXIT_WAIT = 10_000;

export function makeGate(): Gate {
  return new Int32Array(new SharedArrayBuffer(8));
}

/** On the host: lets no further call begin, and blocks until the present one has ended. */
export function closeGate(gate: Gate): void {
  Atomics.store(gate, CLOSED, 1);
  Atomics.wait(gate, BUSY, 1, EXIT_WAIT);
}

/** In the thread: makes a native call or, once the gate is closed, sleeps until the process ends. */
export async function throughGate<T>(gate: Gate, call: () => Promise<T>): Promise<T> {
  Atomics.store(gate, BUSY, 1);
  try {
    if (!Atomics.load(gate, CLOSED)) return await call();
  } finally {
    Atomics.store(gate, BUSY, 0);
    Atomics.notify(gate, BUSY);
  }
  for (;;) Atomics.wait(gate, CLOSED, 1);
}
