import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context, Dispose } from "../../protocol/plugin/context.js";
import type { Hold } from "../frames.js";
import type { Keeper, Worker } from "./worker.js";

/** The number of its handler in each worker that can serve it. */
export type Handlers = Map<Worker, number>;

interface Holding {
  handlers: Handlers;
  dispose: Dispose;
}

type Invoke = (handlers: Handlers, payload: Json, ctx: Context) => Promise<unknown>;

const MAX_HOLDINGS = 1000;
const MAX_OVERLAPPING_TICKS = 16;

/**
 * The subscriptions, services and timers of one plugin. Every worker runs `setup` and so registers the same ones; the
 * host makes each once, and keeps it while a crashed worker is replaced. One made later belongs to its worker alone.
 */
export class Holdings implements Keeper {
  private readonly shared = new Map<string, Holding[]>();
  private readonly byWorker = new Map<Worker, Map<number, Holding>>();

  constructor(
    private readonly ctx: Context,
    private readonly invoke: Invoke,
  ) {}

  /** Whether the plugin needs a worker even when nobody calls it. */
  get any(): boolean {
    return this.shared.size > 0;
  }

  heldBy(worker: Worker): boolean {
    return Boolean(this.byWorker.get(worker)?.size);
  }

  hold(worker: Worker, handler: number, hold: Hold): void {
    const held = this.byWorker.get(worker) ?? new Map<number, Holding>();
    this.byWorker.set(worker, held);
    if (held.size >= MAX_HOLDINGS || held.has(handler)) {
      throw new ConclaveError("OVERLOADED", `a plugin may have ${MAX_HOLDINGS} subscriptions, services and timers`);
    }
    const key = JSON.stringify(hold);
    const alike = worker.state === "starting" ? (this.shared.get(key) ?? []) : undefined;
    let holding = alike?.find(({ handlers }) => !handlers.has(worker));
    if (!holding) {
      holding = this.register(hold);
      alike?.push(holding);
      if (alike) this.shared.set(key, alike);
    }
    holding.handlers.set(worker, handler);
    held.set(handler, holding);
  }

  /** The plugin itself gave it up, so it goes for every worker. */
  release(worker: Worker, handler: number): void {
    const holding = this.byWorker.get(worker)?.get(handler);
    // A worker that disposes of itself speaks only for itself.
    if (holding && worker.state !== "retired") this.drop(holding);
  }

  forget(worker: Worker): void {
    const shared = new Set([...this.shared.values()].flat());
    for (const holding of this.byWorker.get(worker)?.values() ?? []) {
      holding.handlers.delete(worker);
      if (!shared.has(holding)) holding.dispose();
    }
    this.byWorker.delete(worker);
  }

  /** After a `setup`: drops what only workers that are gone had registered. */
  prune(): void {
    for (const holding of [...this.shared.values()].flat()) if (!holding.handlers.size) this.drop(holding);
  }

  private drop(holding: Holding): void {
    holding.dispose();
    for (const [worker, handler] of holding.handlers) this.byWorker.get(worker)?.delete(handler);
    holding.handlers.clear();
    for (const [key, alike] of this.shared) {
      if (alike.includes(holding)) alike.splice(alike.indexOf(holding), 1);
      if (!alike.length) this.shared.delete(key);
    }
  }

  private register({ kind, name, amount }: Hold): Holding {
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
