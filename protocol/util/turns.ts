let pending: Promise<void> | undefined;

/**
 * Resolves when the event loop next runs its immediates. All who wait share one, so they go on together, and what they
 * then write to a worker or a store leaves in one batch.
 */
export function sharedTurn(): Promise<void> {
  pending ??= new Promise((resolve) =>
    setImmediate(() => {
      pending = undefined;
      resolve();
    }),
  );
  return pending;
}
