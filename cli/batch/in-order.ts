/**
 * How many rows may finish ahead of a slow one, for each concurrent row. They are buffered to keep the order, so this
 * bounds memory.
 */
const LOOKAHEAD = 16;

/** Runs `concurrency` rows at a time, and yields each outcome as soon as all before it are out. */
export async function* inOrder<T, R>(
  first: IteratorResult<T>,
  rows: AsyncIterator<T>,
  concurrency: number,
  run: (row: T, number: number) => Promise<R>,
  stop: AbortSignal,
): AsyncGenerator<R> {
  const started: Promise<R>[] = [];
  let [running, isFed, isAbandoned] = [0, false, false];
  let [wakeFeeder, wakeReader] = [() => {}, () => {}];
  const finished = () => {
    running--;
    wakeFeeder();
  };
  const feed = async () => {
    for (let row = first, number = 1; !row.done; row = await rows.next()) {
      while (!isAbandoned && (running >= concurrency || started.length >= concurrency * LOOKAHEAD)) {
        await new Promise<void>((wake) => {
          wakeFeeder = wake;
        });
      }
      if (stop.aborted || isAbandoned) return;
      running++;
      started.push(run(row.value, number++).finally(finished));
      wakeReader();
      // Rows that need no I/O would otherwise keep Ctrl-C and timers from ever being seen.
      if (number % 1024 === 0) await new Promise(setImmediate);
    }
  };
  const feeding = feed().finally(() => {
    isFed = true;
    wakeReader();
  });
  feeding.catch(() => {});
  stop.addEventListener("abort", () => wakeReader());
  try {
    while (started.length || !(isFed || stop.aborted)) {
      const next = started.shift();
      wakeFeeder();
      if (next) yield await next;
      else {
        await new Promise<void>((wake) => {
          wakeReader = wake;
        });
      }
    }
    if (isFed) await feeding;
  } finally {
    isAbandoned = true;
    wakeFeeder();
  }
}
