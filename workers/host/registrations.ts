import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, Dispose } from "../../protocol/plugin/context.js";
import type { Registration } from "../frames.js";
import type { Registrar, Worker } from "./worker.js";

/** For one registration, the number of its handler in each worker that can serve it. */
export type Handlers = Map<Worker, number>;

interface Entry {
  handlers: Handlers;
  dispose: Dispose;
}

type Invoke = (handlers: Handlers, payload: Json, ctx: Context) => Promise<unknown>;

const MAX_REGISTRATIONS = 1000;
const MAX_OVERLAPPING_TICKS = 16;

/**
 * The subscriptions, services and timers of one plugin. Every worker runs `setup` and so registers the same ones; the
 * host makes each once, and keeps it while a crashed worker is replaced. One made later belongs to its worker alone.
 */
export class Registrations implements Registrar {
  private readonly shared = new Map<string, Entry[]>();
  private readonly byWorker = new Map<Worker, Map<number, Entry>>();

  constructor(
    private readonly ctx: Context,
    private readonly invoke: Invoke,
  ) {}

  /** Whether the plugin needs a worker even when nobody calls it. */
  get any(): boolean {
    return this.shared.size > 0;
  }

  hasAnyOf(worker: Worker): boolean {
    return Boolean(this.byWorker.get(worker)?.size);
  }

  register(worker: Worker, handler: number, registration: Registration): void {
    const entries = this.byWorker.get(worker) ?? new Map<number, Entry>();
    this.byWorker.set(worker, entries);
    if (entries.size >= MAX_REGISTRATIONS || entries.has(handler)) {
      throw new ConclaveError(
        "OVERLOADED",
        `a plugin may have ${MAX_REGISTRATIONS} subscriptions, services and timers`,
      );
    }
    const key = JSON.stringify(registration);
    const alike = worker.state === "starting" ? (this.shared.get(key) ?? []) : undefined;
    let entry = alike?.find(({ handlers }) => !handlers.has(worker));
    if (!entry) {
      entry = this.create(registration);
      alike?.push(entry);
      if (alike) this.shared.set(key, alike);
    }
    entry.handlers.set(worker, handler);
    entries.set(handler, entry);
  }

  /** The plugin itself ended the registration, so it ends for every worker. */
  unregister(worker: Worker, handler: number): void {
    const entry = this.byWorker.get(worker)?.get(handler);
    // A worker that disposes of itself speaks only for itself.
    if (entry && worker.state !== "retired") this.drop(entry);
  }

  forget(worker: Worker): void {
    const shared = new Set([...this.shared.values()].flat());
    for (const entry of this.byWorker.get(worker)?.values() ?? []) {
      entry.handlers.delete(worker);
      if (!shared.has(entry)) entry.dispose();
    }
    this.byWorker.delete(worker);
  }

  /** After a `setup`: drops what only workers that are gone had registered. */
  prune(): void {
    for (const entry of [...this.shared.values()].flat()) if (!entry.handlers.size) this.drop(entry);
  }

  private drop(entry: Entry): void {
    entry.dispose();
    for (const [worker, handler] of entry.handlers) this.byWorker.get(worker)?.delete(handler);
    entry.handlers.clear();
    for (const [key, alike] of this.shared) {
      if (alike.includes(entry)) alike.splice(alike.indexOf(entry), 1);
      if (!alike.length) this.shared.delete(key);
    }
  }

  private create({ kind, name, amount }: Registration): Entry {
    const { ctx, invoke } = this;
    const handlers: Handlers = new Map();
    let ticks = 0;
    const tick = async () => {
      if (!handlers.size || ticks >= MAX_OVERLAPPING_TICKS) return;
      ticks++;
      await invoke(handlers, null, ctx).finally(() => ticks--);
    };
    const serve = (method: string, args: Json[], call: Context) => invoke(handlers, [method, args], call);
    if (kind === "every") return { handlers, dispose: ctx.every(amount ?? 0, tick) };
    if (kind === "provide") return { handlers, dispose: ctx.provide(name, serve) };
    return {
      handlers,
      dispose: ctx.on(name, (payload, call) => invoke(handlers, payload, call), { priority: amount }),
    };
  }
}
