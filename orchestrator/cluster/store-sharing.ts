import { configError } from "../../config/document.js";
import { type Entry, STORE } from "../../config/plan.js";
import type { Core } from "../core.js";

const FIX = "use the nats or postgres store";

/**
 * Refuses a store that each replica would have its own copy of, if what runs on workers keeps anything in it. Code can
 * use the store without saying so, so on a worker such a store also refuses every call.
 */
export async function requireSharedHistory(core: Core): Promise<void> {
  const withHistory = onWorkers(core).find((entry) => keepsHistory(entry, core.records));
  if (!withHistory && core.groups.length === 0) return;
  const privacy = await describePrivateStore(core);
  if (!privacy) return;
  const problem = `${privacy}, so each worker would see its own history`;
  if (core.groups.length) core.dispatcher.slot(STORE).version.held = `${problem}; ${FIX}`;
  if (withHistory) throw storeFault(core, `${problem} of "${withHistory.name}"`);
}

/** Says how the store is private, if it is. A store that cannot be opened counts as shared: using it gives the error. */
export async function describePrivateStore(core: Core): Promise<string | undefined> {
  const reach = await core.store().then(
    (store) => store.reach(),
    () => "shared",
  );
  return reach === "shared" ? undefined : `${core.plan.entries.get(STORE)?.use} is private to one ${reach}`;
}

export function storeFault(core: Core, problem: string): Error {
  return configError(core.plan.source, [{ path: [STORE], message: `${problem}; ${FIX}` }], core.secrets);
}

/** Whether this process's own runs and conversations go into its store. */
export function keepsHistoryHere(core: Core): boolean {
  const { plan, records, registry } = core;
  if (registry.slots.get(STORE)?.version.held) return false;
  const isHere = (entry: Entry) => entry.enabled && !core.isRemote(entry, plan);
  return records || [...plan.entries.values()].some((entry) => isHere(entry) && keepsHistory(entry, false));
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
