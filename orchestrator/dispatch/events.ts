import { randomUUID } from "node:crypto";
import { Call } from "../../protocol/call/call.js";
import type { Run } from "../../protocol/call/run.js";
import type { Json } from "../../protocol/json.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Registry } from "../lifecycle/registry.js";
import type { State } from "../lifecycle/states.js";
import type { Version } from "../lifecycle/version.js";
import type { Dispatcher } from "./dispatcher.js";
import { eventDenial } from "./grants.js";
import type { Remote, Subscriber } from "./remote.js";

export interface EventsDeps {
  config: ActiveConfig;
  registry: Pick<Registry, "slots">;
  dispatcher: Pick<Dispatcher, "send">;
  remote(): Pick<Remote, "changed" | "subscribers"> | undefined;
}

export interface Emission {
  event: string;
  payload: Json;
  from: string;
  run?: Run;
  parent?: Call;
  outlivesSender?: boolean;
  /** Whether the sender may drive this plugin. */
  mayReach?(plugin: string): boolean;
}

/** Delivers each event as one call to each subscriber, so that it is queued, timed and contained like any other. */
export class Events {
  private index: Map<string, Subscriber[]> | undefined;

  constructor(private readonly deps: EventsDeps) {}

  /** To be called when any subscription comes or goes, here or on another machine. */
  invalidate(): void {
    this.index = undefined;
    this.deps.remote()?.changed();
  }

  /** The subscriptions of the plugins that this process hosts, by event. */
  local(): [event: string, Subscriber][] {
    return [...this.deps.registry.slots].flatMap(([plugin, { version }]) =>
      [...(version.state === "active" ? version.registrations.subscriptions : [])].flatMap(([event, subscriptions]) =>
        subscriptions.flatMap((each, subscription): [string, Subscriber][] =>
          each ? [[event, { plugin, subscription, priority: each.priority }]] : [],
        ),
      ),
    );
  }

  has(event: string): boolean {
    return this.subscribers(event) !== undefined;
  }

  /** The subscribers that an emission may reach. */
  audienceOf({ event, mayReach }: Emission): string[] {
    const names = new Set(this.subscribers(event)?.map(({ plugin }) => plugin));
    return [...names].filter((plugin) => mayReach?.(plugin) ?? true);
  }

  /** Sends one of the core's own events. The payload is made only if somebody listens. */
  announce(event: string, payload: () => object, run?: Run): void {
    if (!this.has(event) || run?.isReplay) return;
    const unrecorded = run && { id: run.id, conversation: run.conversation, user: run.user, claims: run.claims };
    this.emit({ event, payload: payload() as Json, from: "", run: unrecorded });
  }

  /** Tells of a plugin's new state, which decides whether its subscriptions count. */
  announceMove({ entry, state: to, failure, registrations }: Version, from: State): void {
    if (registrations.subscriptions.size || to === "active") this.invalidate();
    this.announce("plugin.state", () => ({ plugin: entry.name, from, to, reason: failure?.message }));
  }

  emit(emission: Emission): Promise<(Call | undefined)[]> {
    return Promise.all(this.subscribers(emission.event)?.map((each) => this.deliver(emission, each, true)) ?? []);
  }

  /** Gives the deliveries that failed. */
  async emitAndWait(emission: Emission): Promise<Call[]> {
    const failed: Call[] = [];
    for (const subscriber of this.subscribers(emission.event) ?? []) {
      const call = emission.parent?.settled ? undefined : await this.deliver(emission, subscriber, false);
      if (call?.error) failed.push(call);
    }
    return failed;
  }

  private deliver(
    emission: Emission,
    { plugin, subscription }: Subscriber,
    detached: boolean,
  ): Promise<Call | undefined> {
    const { event, payload, from, parent, run = { id: randomUUID() }, mayReach, outlivesSender } = emission;
    return new Promise((resolve) => {
      if (mayReach && !mayReach(plugin)) return resolve(undefined);
      // As at its first start, a plugin that is being set up again does not hear itself.
      if (plugin === from && !parent && this.deps.registry.slots.get(from)?.version.needsRenewal)
        return resolve(undefined);
      const operation = { kind: "event", name: event, subscription } as const;
      const call = new Call(
        { run, parent, from, to: plugin, input: payload, operation, detached, outlivesSender },
        resolve,
      );
      // A worker with another config may have announced a subscription that this config does not grant.
      const entry = this.deps.registry.slots.get(plugin)?.version.entry;
      const denial = entry && eventDenial(entry, event);
      if (denial) call.reject(denial);
      else this.deps.dispatcher.send(call);
    });
  }

  private subscribers(event: string): Subscriber[] | undefined {
    if (!this.index) {
      const order = new Map([...this.deps.config.plan.entries.keys()].map((name, i) => [name, i]));
      const rank = ({ plugin }: Subscriber) => order.get(plugin) ?? order.size;
      const all = [...this.local(), ...(this.deps.remote()?.subscribers() ?? [])];
      this.index = new Map();
      for (const [name, subscriber] of all.sort(([, a], [, b]) => b.priority - a.priority || rank(a) - rank(b))) {
        if (!this.index.get(name)?.push(subscriber)) this.index.set(name, [subscriber]);
      }
    }
    return this.index.get(event);
  }
}
