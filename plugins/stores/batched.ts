type Waiter<K, V> = { key: K; resolve(value: V | undefined): void; reject(error: unknown): void };

/** Gathers the reads of one turn of the event loop, and gives them to `readAll`, at most `most` at a time. */
export function batched<K, V>(readAll: (keys: K[]) => Promise<(V | undefined)[]>, most: number) {
  const waiting: Waiter<K, V>[] = [];

  function flush(): void {
    while (waiting.length > 0) {
      const batch = waiting.splice(0, most);
      readAll(batch.map(({ key }) => key)).then(
        (values) => batch.forEach(({ resolve }, i) => void resolve(values[i])),
        (error) => batch.forEach(({ reject }) => void reject(error)),
      );
    }
  }

  return (key: K) =>
    new Promise<V | undefined>((resolve, reject) => {
      if (waiting.push({ key, resolve, reject }) === 1) setImmediate(flush);
    });
}
