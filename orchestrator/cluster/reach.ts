import { configError } from "../../config/document.js";
import type { Core } from "../core.js";
import { type Entry, STORE } from "../plan.js";

/**
 * Refuses a store that each replica would have its own copy of, if what runs on workers keeps anything in it. Code can
 * use the store without saying so, so on a worker such a store also refuses every call.
 */
export async function requireSharedHistory(core: Core): Promise<void> {
  const keeper = onWorkers(core).find((entry) => keepsHistory(entry, core.records));
  if (!keeper && core.groups.length === 0) return;
  // One that cannot be opened says so to whoever uses it.
  const reach = await core.store().then(
    (store) => store.reach(),
    () => "shared",
  );
  if (reach === "shared") return;
  const { version } = core.dispatcher.slot(STORE);
  const problem = `${version.entry.use} is private to one ${reach}, so each worker would see its own history`;
  const way = "use the nats or postgres store";
  if (core.groups.length) version.held = `${problem}; ${way}`;
  if (!keeper) return;
  const message = `${problem} of "${keeper.name}"; ${way}`;
  throw configError(core.plan.source, [{ path: [STORE], message }], core.secrets);
}

/** The plugins of every group, and all that they are known to call. */
function onWorkers({ plan, registry }: Core): Entry[] {
  const grouped = [...plan.entries.values()].filter(({ group }) => group !== undefined);
  const names = new Set(grouped.map(({ name }) => name));
  for (const name of names) {
    const version = registry.slots.get(name)?.version;
    if (!version?.entry.enabled) continue;
    const { middleware, permissions } = version.entry;
    const needs = [...version.references, ...middleware, ...Object.keys(version.dependencies)];
    for (const other of [...needs, ...(permissions?.call ?? [])]) if (other !== STORE) names.add(other);
  }
  return [...names].flatMap((name) => plan.entries.get(name) ?? []).filter(({ enabled }) => enabled);
}

/** Routers and model agents remember conversations, and the steps of any coordinator are part of its run's record. */
function keepsHistory({ coordinates, mode, permissions, dependencies = {} }: Entry, isRecorded: boolean): boolean {
  if (coordinates) return isRecorded || mode === undefined || mode === "router";
  return permissions?.call.includes(STORE) || STORE in dependencies;
}
