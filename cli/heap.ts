/**
 * For a command that serves runs until it is stopped. When a burst of runs outlives one collection, V8 makes some of
 * their objects in the old generation from then on. Each of those keeps a whole run alive until a full collection,
 * which triples the pauses. Call this once the command is ready: a new flag makes V8 ignore Node's cached code.
 */
export async function stopPretenuring(): Promise<void> {
  (await import("node:v8")).setFlagsFromString("--no-allocation-site-pretenuring");
}
