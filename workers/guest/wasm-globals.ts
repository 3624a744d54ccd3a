// QuickJS has the language and nothing else. These are the few globals without which `ctx` could not be used.

export interface Clock {
  wakeIn(ms: number): void;
}

type Timer = { at: number; period?: number; task: () => void };
type Listener = (event: { type: "abort"; target: Signal }) => void;

class Signal {
  aborted = false;
  reason: unknown;
  onabort?: Listener;
  readonly listeners = new Set<Listener>();

  static abort(reason?: unknown): Signal {
    const controller = new Controller();
    controller.abort(reason);
    return controller.signal;
  }

  static timeout(ms: number): Signal {
    const controller = new Controller();
    setTimeout(
      () => controller.abort(Object.assign(new Error("The operation timed out"), { name: "TimeoutError" })),
      ms,
    );
    return controller.signal;
  }

  addEventListener(_type: "abort", listener: Listener): void {
    this.listeners.add(listener);
  }

  removeEventListener(_type: "abort", listener: Listener): void {
    this.listeners.delete(listener);
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }
}

class Controller {
  readonly signal = new Signal();

  abort(reason: unknown = Object.assign(new Error("This operation was aborted"), { name: "AbortError" })): void {
    const { signal } = this;
    if (signal.aborted) return;
    Object.assign(signal, { aborted: true, reason });
    for (const listener of [signal.onabort, ...signal.listeners]) listener?.({ type: "abort", target: signal });
  }
}

function show(value: unknown): string {
  try {
    return typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value) : String(value);
  } catch {
    return "[object]";
  }
}

/** Gives the function to call when the clock wakes the guest. */
export function installGlobals(clock: Clock, print: (level: "info" | "warn", text: string) => void): () => void {
  const timers = new Map<number, Timer>();
  let lastId = 0;
  let wakeAt = Infinity;

  function wakeBy(at: number): void {
    if (at >= wakeAt) return;
    wakeAt = at;
    clock.wakeIn(Math.max(at - Date.now(), 0));
  }

  const schedule =
    (repeats: boolean) =>
    (task: (...args: unknown[]) => void, ms = 0, ...args: unknown[]) => {
      const delay = Math.max(Number(ms) || 0, 1);
      const timer = { at: Date.now() + delay, period: repeats ? delay : undefined, task: () => task(...args) };
      timers.set(++lastId, timer);
      wakeBy(timer.at);
      return lastId;
    };
  const clear = (id: number) => void timers.delete(id);
  const writer =
    (level: "info" | "warn") =>
    (...values: unknown[]) =>
      print(level, values.map(show).join(" "));
  const [info, warn] = [writer("info"), writer("warn")];

  Object.assign(globalThis, {
    AbortController: Controller,
    AbortSignal: Signal,
    console: { log: info, info, debug: info, warn, error: warn },
    queueMicrotask: (task: () => void) => void Promise.resolve().then(task),
    setTimeout: schedule(false),
    setInterval: schedule(true),
    clearTimeout: clear,
    clearInterval: clear,
  });

  return () => {
    wakeAt = Infinity;
    const now = Date.now();
    for (const [id, timer] of [...timers].filter(([, { at }]) => at <= now).sort(([, a], [, b]) => a.at - b.at)) {
      if (!timers.has(id)) continue;
      if (timer.period) timer.at = now + timer.period;
      else timers.delete(id);
      timer.task();
    }
    for (const { at } of timers.values()) wakeBy(at);
  };
}
