import type { Dispose, EventHandler, Service } from "../../protocol/plugin/context.js";

export interface Subscription {
  handler: EventHandler;
  priority: number;
}

/** All that one version of a plugin has registered through `ctx`, and how to undo it. */
export class Registrations {
  readonly services = new Map<string, Service>();
  /** By event, in the order made. Unsubscribing leaves a hole, so that an index keeps its meaning. */
  readonly subscriptions = new Map<string, (Subscription | undefined)[]>();
  private readonly cleanups = new Set<() => unknown>();
  private isClosed = false;

  /** `onChange` is told when a subscription or a service comes or goes. */
  constructor(private readonly onChange: () => void) {}

  /** Runs `cleanup` when the plugin goes, or earlier through the returned function. */
  own(cleanup: () => unknown): Dispose {
    const entry = () => cleanup();
    this.cleanups.add(entry);
    const dispose = () => void (this.cleanups.delete(entry) && entry());
    // A setup that outlived its timeout may still be registering things.
    if (this.isClosed) dispose();
    return dispose;
  }

  subscribe(event: string, subscription: Subscription): Dispose {
    const list = this.subscriptions.get(event) ?? [];
    this.subscriptions.set(event, list);
    const index = list.push(subscription) - 1;
    this.onChange();
    return this.own(() => {
      list[index] = undefined;
      while (list.length && !list.at(-1)) list.pop();
      this.onChange();
    });
  }

  provide(name: string, service: Service): Dispose {
    this.services.set(name, service);
    this.onChange();
    return this.own(() => this.services.get(name) === service && this.services.delete(name));
  }

  /** Gives the cleanups to run, newest first. Whatever is registered from now on is undone at once. */
  close(): (() => unknown)[] {
    const cleanups = [...this.cleanups].reverse();
    this.isClosed = true;
    this.cleanups.clear();
    return cleanups;
  }
}
