/**
 * Lets a class's methods be taken off an instance, as in `(input, { request }) => ...`. Each is bound when it is read,
 * since binding all of them for every call would cost more than the call.
 */
export function bindOnRead({ prototype }: { prototype: object }): void {
  for (const [name, { value: method }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
    if (name === "constructor" || typeof method !== "function") continue;
    Object.defineProperty(prototype, name, {
      get(this: object) {
        return (...args: unknown[]) => method.apply(this, args);
      },
    });
  }
}

/** A promise of `ctx` that a plugin forgot to await must not end its process with an unhandled rejection. */
export function forgettable<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
