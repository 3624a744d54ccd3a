import type { Transport } from "../../protocol/call/transport.js";
import type { CoordinatorTraits, Description } from "../../protocol/plugin/context.js";
import type { Stamp } from "../../protocol/plugin/waits.js";

/** One subscription, by the plugin that made it and its place among that plugin's for the event. */
export interface Subscriber {
  plugin: string;
  subscription: number;
  priority: number;
}

/** The other processes of a deployment, and the plugins that they host. */
export interface Remote extends Pick<Transport, "send"> {
  /** This process's name among them. */
  readonly id: string;
  /** Whether a worker still sends its pulse, as it does while its loop is blocked. */
  hasPulse(id: string): Promise<boolean>;
  /** After a stall, resolves once what they sent meanwhile has been read. */
  catchUp(): Promise<void> | undefined;
  /** A plugin as its workers announce it, without its tools. */
  describe(name: string): Promise<Description & { hasTools?: boolean }>;
  coordinatorOf(name: string): CoordinatorTraits | undefined;
  /** Whether a plugin is idempotent by this process's config and by its workers'. */
  isIdempotent(name: string): boolean;
  /** Whether the config of any of a plugin's workers asks for approval. */
  needsApproval(name: string): boolean;
  /** One for each worker that takes the calls of a plugin. */
  stampsOf(name: string): Stamp[];
  /** Their subscriptions. Call `events.invalidate` when these change. */
  subscribers(): [event: string, Subscriber][];
  providerOf(service: string): string | undefined;
  /** Told when a subscription or a service of this process may have come or gone. */
  changed(): void;
  /** Asks whichever process has the run to cancel it. */
  cancelRun(id: string): void;
}
