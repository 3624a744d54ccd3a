import { configError } from "../../config/document.js";
import { type Entry, STORE } from "../../config/plan.js";
import type { ClusterParts } from "./parts.js";

const FIX = "use the nats or postgres store";

export type StoreSharingParts = Pick<ClusterParts, "config" | "registry" | "store" | "secrets">;

/**
 * Refuses a store that each replica would have its own copy of, if what runs on workers keeps anything in it. Code can
 * use the store without saying so, so on a worker such a store also refuses every call.
 */
export async function requireSharedHistory(parts: StoreSharingParts): Promise<void> {
  const withHistory = onWorkers(parts).find((entry) => keepsHistory(entry, parts, parts.config.records));
  if (!withHistory && parts.config.groups.length === 0) return;
  const privacy = await describePrivateStore(parts);
  if (!privacy) return;
  const problem = `${privacy}, so each worker would see its own history`;
  if (parts.config.groups.length) parts.registry.slot(STORE).version.blockedBy = `${problem}; ${FIX}`;
  if (withHistory) throw storeFault(parts, `${problem} of "${withHistory.name}"`);
}

/** Says how the store is private, if it is. A store that cannot be opened counts as shared: using it gives the error. */
export async function describePrivateStore(parts: StoreSharingParts): Promise<string | undefined> {
  const reach = await parts.store().then(
    (store) => store.reach(),
    () => "shared",
  );
  return reach === "shared" ? undefined : `${parts.config.plan.entries.get(STORE)?.use} is private to one ${reach}`;
}

export function storeFault(parts: StoreSharingParts, problem: string): Error {
  return configError(parts.config.plan.source, [{ path: [STORE], message: `${problem}; ${FIX}` }], parts.secrets);
}

/** Whether this process's own runs and conversations go into its store. */
export function keepsHistoryHere(parts: StoreSharingParts): boolean {
  const { registry, config } = parts;
  const { plan, records } = config;
  if (registry.slots.get(STORE)?.version.blockedBy) return false;
  const isHere = (entry: Entry) => entry.enabled && !config.isRemote(entry);
  return records || [...plan.entries.values()].some((entry) => isHere(entry) && keepsHistory(entry, parts, false));
}

/** The plugins of every group, and all that they are known to call. */
function onWorkers({ config: { plan }, registry }: StoreSharingParts): Entry[] {
  const grouped = [...plan.entries.values()].filter(({ group }) => group !== undefined);
  const names = new Set(grouped.map(({ name }) => name));
  for (const name of names) {
    const version = registry.slots.get(name)?.version;
    if (!version?.entry.enabled) continue;
    const { middleware, permissions } = version.entry;
    const needs = [...version.scope.references, ...middleware, ...Object.keys(version.dependencies)];
    for (const other of [...needs, ...(permissions?.call ?? [])]) if (other !== STORE) names.add(other);
  }
  return [...names].flatMap((name) => plan.entries.get(name) ?? []).filter(({ enabled }) => enabled);
}

/** The steps of any coordinator are part of its run's record, and some also remember conversations. */
function keepsHistory(entry: Entry, { registry }: StoreSharingParts, isRecorded: boolean): boolean {
  const { name, permissions, dependencies = {} } = entry;
  const coordinator = registry.coordinatorOf(name);
  if (coordinator && (isRecorded || coordinator.usesStore)) return true;
  return permissions?.call.includes(STORE) || STORE in dependencies;
}
