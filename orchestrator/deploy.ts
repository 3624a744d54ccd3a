import { isDeepStrictEqual } from "node:util";
import { configError } from "../config/document.js";
import { Settings } from "../config/schema.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Problem } from "../protocol/problems.js";
import { didYouMean } from "../protocol/suggest.js";
import type { Core } from "./core.js";
import { findCycle } from "./graph.js";
import { type Entry, noSuchPlugin, type Plan, STORE } from "./plan.js";
import { Version } from "./version.js";

/** The names that a reload touched. */
export type Changes = { added: string[]; replaced: string[]; removed: string[] };

type Versions = Map<string, Version>;

/**
 * Makes the running plugins match a plan. All that changed is loaded, checked and set up before anything is replaced,
 * so a fault leaves the old versions serving. On the first deploy only a faulty config is fatal.
 */
export async function deploy(core: Core, plan: Plan): Promise<Changes> {
  const { registry } = core;
  const isFirst = registry.slots.size === 0;
  const current: Versions = new Map([...registry.slots].map(([name, slot]) => [name, slot.version]));
  const next = await choose(core, plan, current);
  const isFresh = (version: Version) => current.get(version.entry.name) !== version;
  const isLocal = (version: Version) => !core.isRemote(version.entry, plan);
  await Promise.all(
    [...next.values()]
      .filter(isFresh)
      .filter(isLocal)
      .map((version) => version.load()),
  );

  const problems = [...plan.problems, ...review(next, plan)];
  if (!isFirst) problems.push(...needsRestart(core.plan, plan));
  const holds = await findHolds(next, isLocal, problems);
  // A plugin that loses a dependency is disposed, and waits in a new life.
  for (const [name, version] of next)
    if (holds.has(name) && version.state === "active") next.set(name, version.again());

  const fresh = [...next.values()].filter(isFresh);
  const added = fresh.filter((version) => !current.has(version.entry.name));
  const failures = () => fresh.filter((version) => version.failure);
  try {
    if (problems.length) throw configError(plan.source, problems, core.secrets);
    if (!isFirst && failures().length) throw combine(failures());
    for (const version of fresh) version.held = holds.get(version.entry.name);
    // New names go in first, since a setup may call them.
    for (const version of added) registry.install(version, !isLocal(version));
    const isDue = (version: Version) =>
      isLocal(version) &&
      (current.get(version.entry.name)?.state === "active" || (version.setting("warm") && !core.isLazy));
    await startAll(core, fresh.filter(isDue), next);
    const fatal = failures().filter(({ failure }) => !isFirst || failure?.code === "INVALID_CONFIG");
    if (fatal.length) throw combine(fatal);
  } catch (error) {
    for (const version of added) registry.remove(version.entry.name);
    await registry.stopInOrder(fresh, (version) => version.destroy());
    throw error;
  }

  core.adopt(
    plan,
    [...next.values()].some((version) => version.needsRecording),
  );
  const removed = [...current.keys()].filter((name) => !next.has(name));
  const replaced = fresh.filter((version) => current.has(version.entry.name));
  const old = [
    ...replaced.map((version) => registry.install(version, !isLocal(version))),
    ...removed.map((name) => registry.remove(name)),
  ];
  const freed = [...next.values()].filter((version) => version.held && !holds.has(version.entry.name));
  for (const [name, version] of next) {
    version.held = holds.get(name);
    if (version.state === "validated" && !version.held) version.move("registered");
  }
  await startAll(
    core,
    freed.filter((version) => version.setting("warm")),
    next,
  );
  for (const version of fresh) report(version);

  // The reload waits for those that are idle. One with calls still running is disposed when they end.
  const outgoing = old.filter((version) => version !== undefined);
  const isBusy = outgoing.some((version) => version.running > 0);
  const retired = registry.stopInOrder(outgoing, (version) => registry.retire(version));
  if (!isBusy) await retired;

  const names = (versions: Version[]) => versions.map((version) => version.entry.name);
  return { added: names(added), replaced: names(replaced), removed };
}

/** For each entry, the running version if nothing about it has changed, or else a new one. */
async function choose(core: Core, plan: Plan, current: Versions): Promise<Versions> {
  const pick = async (entry: Entry): Promise<[string, Version]> => {
    const old = current.get(entry.name);
    const isSame = old && isDeepStrictEqual(old.entry, entry) && !(await old.isStale());
    return [entry.name, isSame ? old : new Version(core, entry, plan)];
  };
  return new Map(await Promise.all([...plan.entries.values()].map(pick)));
}

async function startAll(core: Core, versions: Version[], next: Versions): Promise<void> {
  // A failure is kept on the version, where the caller looks for it.
  await Promise.allSettled(versions.map((version) => core.registry.start(version, (name) => next.get(name))));
}

/** The faults that show only once the plugins are loaded: their own config, dangling names and cycles. */
function review(next: Versions, plan: Plan): Problem[] {
  const problems: Problem[] = [];
  for (const version of next.values()) {
    const { at, coordinates } = version.entry;
    for (const { path, message } of version.problems) {
      // Beside a mode's own keys stand the core's, which its schema cannot suggest.
      const mayBeCore = coordinates && message === "unknown key" && path.length === at.length + 1;
      problems.push({
        path,
        message: message + (mayBeCore ? didYouMean(String(path.at(-1)), Object.keys(Settings.shape)) : ""),
      });
    }
    for (const name of version.references) {
      if (!plan.names.has(name)) problems.push({ path: at, message: noSuchPlugin(name, plan.names) });
    }
  }
  const needs = (version: Version) => [
    ...version.references,
    ...Object.keys(version.dependencies),
    ...version.entry.middleware,
  ];
  const cycle = findCycle(new Map([...next].map(([name, version]) => [name, needs(version)])));
  if (cycle) {
    problems.push({
      path: next.get(cycle[0] as string)?.entry.at ?? [],
      message: `is part of a cycle: ${cycle.join(" -> ")}`,
    });
  }
  return problems;
}

function needsRestart(old: Plan, plan: Plan): Problem[] {
  const pairs = {
    nats: [old.config.nats, plan.config.nats],
    [STORE]: [old.entries.get(STORE), plan.entries.get(STORE)],
  };
  return Object.entries(pairs)
    .filter(([, [before, after]]) => !isDeepStrictEqual(before, after))
    .map(([key]) => ({ path: [key], message: "cannot change while running; restart to apply it" }));
}

/** Why each plugin that lacks a dependency must wait. */
async function findHolds(
  next: Versions,
  isLocal: (version: Version) => boolean,
  problems: Problem[],
): Promise<Map<string, string>> {
  const holds = new Map<string, string>();
  const dependents = [...next.values()].filter(
    (version) => version.entry.enabled && Object.keys(version.dependencies).length,
  );
  if (dependents.length === 0) return holds;
  const { default: semver } = await import("semver");

  const obstacle = (name: string, range: string): string | undefined => {
    const found = next.get(name);
    if (!found) return `it needs "${name}", which is missing${didYouMean(name, next.keys())}`;
    if (!found.entry.enabled || holds.has(name))
      return `it needs "${name}", which is ${holds.has(name) ? "waiting" : "disabled"}`;
    if (range === "*" || found.failure || !isLocal(found) || semver.satisfies(found.version ?? "", range))
      return undefined;
    return `it needs "${name}" ${range}, which ${found.version ? `is ${found.version}` : "has no version"}`;
  };
  for (const { entry, dependencies } of dependents) {
    for (const [name, range] of Object.entries(dependencies).filter(([, each]) => !semver.validRange(each))) {
      problems.push({ path: [...entry.at, "dependencies", name], message: `"${range}" is not a semver range` });
    }
  }
  for (let before = -1; before !== holds.size; ) {
    before = holds.size;
    for (const { entry, dependencies } of dependents) {
      const reason = Object.entries(dependencies)
        .map(([name, range]) => obstacle(name, range))
        .find(Boolean);
      if (reason) holds.set(entry.name, reason);
    }
  }
  return holds;
}

function combine(failed: Version[]): ConclaveError {
  const errors = failed.map((version) => version.failure as ConclaveError);
  return new ConclaveError(errors[0]?.code ?? "PLUGIN_FAILED", errors.map(({ message }) => message).join("\n"));
}

/** Tells what a deploy left out of service, and what a manifest asks for that the config does not grant. */
function report({ entry, log, failure, held }: Version): void {
  if (failure) log.error({ code: failure.code }, failure.message);
  if (held) log.warn(`"${entry.name}" is waiting: ${held}`);
  const asked =
    "file" in entry.code && entry.enabled && entry.permissions ? entry.code.manifest?.permissions : undefined;
  const isEmpty = (grant: unknown) => !grant || (Array.isArray(grant) && grant.length === 0);
  const missing = Object.entries(asked ?? {}).filter(
    ([key, grant]) => !isEmpty(grant) && isEmpty(entry.permissions?.[key as "read"]),
  );
  if (missing.length) {
    log.warn(
      `"${entry.name}" asks for permissions that the config does not grant: ${JSON.stringify(Object.fromEntries(missing))}`,
    );
  }
}
