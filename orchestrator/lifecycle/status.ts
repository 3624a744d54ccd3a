import type { CoordinatorTraits } from "../../protocol/plugin/context.js";
import type { Isolation, Permissions } from "../../protocol/plugin/placement.js";
import type { Slot, Stats } from "./slot.js";
import type { State } from "./states.js";

export interface PluginStatus {
  name: string;
  kind: "agent" | "plugin";
  use: string;
  /** It only calls other plugins, as a router, a pipeline, a debate or a model agent does. */
  coordinates: boolean;
  /** A call to it is safe to repeat. */
  idempotent: boolean;
  version?: string;
  description?: string;
  /** `remote` when a worker hosts it. */
  state: State | "remote";
  /** Why it failed, or what it is waiting for. */
  reason?: string;
  /** The latest failure of a call to it. */
  lastError?: Slot["lastError"];
  /** The calls that have failed since the last that succeeded. */
  failuresInARow: number;
  /** While it rests after crashes or failed starts: when it may start again, in milliseconds since the epoch. */
  retryAt?: number;
  isolation: Isolation;
  concurrency: "serial" | "parallel";
  group?: string;
  /** Absent for trusted code. */
  permissions?: Permissions;
  expose: boolean;
  /** The plugins that its config names, and those that wrap it. */
  calls: string[];
  middleware: string[];
  /** The tools that its config names as `plugin.tool`. */
  tools: string[];
  /** As written. It may hold secrets, so it is left out of JSON and of spreads. */
  readonly config: unknown;
  stats: Stats & { running: number; waiting: number };
}

export function statusOf(
  { version, isRemote, isIdempotent, stats, queue, backoff, lastError, failuresInARow }: Slot,
  coordinator: CoordinatorTraits | undefined,
): PluginStatus {
  const { name, kind, use, isolation, group, permissions, expose, middleware, config, description } = version.entry;
  const restsUntil = Math.max(backoff?.retryAt ?? 0, version.instance?.restsUntil ?? 0);
  const status = {
    name,
    kind,
    use,
    coordinates: coordinator !== undefined,
    idempotent: isIdempotent,
    version: version.version,
    description,
    state: isRemote && version.entry.enabled ? "remote" : version.state,
    reason: version.failure?.message ?? version.blockedBy,
    lastError: lastError && { ...lastError },
    failuresInARow,
    retryAt: restsUntil > Date.now() ? Math.ceil(restsUntil) : undefined,
    isolation,
    concurrency: version.setting("concurrency") ?? "parallel",
    group,
    permissions: permissions && structuredClone(permissions),
    expose,
    calls: [...version.scope.references],
    middleware: [...middleware],
    tools: [...version.scope.toolReferences.keys()],
    stats: { ...stats, running: queue.running, waiting: queue.waiting },
  };
  return Object.defineProperty(status, "config", { value: config }) as PluginStatus;
}
