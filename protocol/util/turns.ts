let pending: Promise<void> | undefined;
let following: Promise<void> | undefined;

/**
 * Resolves when the event loop next runs its immediates. All who wait share one, so they go on together, and what they
 * then write to a worker or a store leaves in one batch.
 */
export function sharedTurn(): Promise<void> {
  pending ??= new Promise((resolve) =>
    setImmediate(() => {
      pending = following = undefined;
      resolve();
    }),
  );
  return pending;
}

/** Resolves a turn after `sharedTurn`, so the event loop has polled its sockets in between. */
export function afterPoll(): Promise<void> {
  following ??= sharedTurn().then(sharedTurn);
  return following;
}
