import { relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { noSuchPlugin } from "../../config/names.js";
import { type Plan, STORE } from "../../config/plan.js";
import { Settings } from "../../config/schema.js";
import type { Problem } from "../../protocol/settings/problems.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import { findLeftLinks, findRedirects } from "../../workers/sandbox/redirects.js";
import { findCycle } from "./cycles.js";
import type { Version } from "./version.js";

export type Versions = Map<string, Version>;

/** The faults that show only once the plugins are loaded: their own config, dangling names and cycles. */
export function review(next: Versions, plan: Plan): Problem[] {
  const problems: Problem[] = [];
  for (const version of next.values()) {
    const { at, hasFlatConfig } = version.entry;
    for (const { path, message } of version.problems) {
      // Beside a mode's own keys stand the core's, which its schema cannot suggest.
      const mayBeCore = hasFlatConfig && message === "unknown key" && path.length === at.length + 1;
      problems.push({
        path,
        message: message + (mayBeCore ? didYouMean(String(path.at(-1)), Object.keys(Settings.shape)) : ""),
      });
    }
    for (const name of version.scope.references) {
      if (!plan.names.has(name)) problems.push({ path: at, message: noSuchPlugin(name, plan.names) });
    }
    for (const [name, owner] of version.scope.toolReferences) {
      if (next.get(owner)?.instance?.traits.hasTools !== false) continue;
      problems.push({ path: at, message: `there is no tool "${name}", as "${owner}" lists no tools; use "${owner}"` });
    }
  }
  const needs = (version: Version) => [
    ...version.scope.references,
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
  return [...problems, ...unsafeGrants(plan), ...linkedGrants(plan)];
}

/** A disabled plugin counts as a writer, since the links that it made outlast it. */
function unsafeGrants({ entries, source }: Plan): Problem[] {
  const shown = (path: string) => `./${relative(source.dir, path)}`;
  return findRedirects([...entries.values()])
    .filter(({ holder }) => holder.enabled)
    .map(({ holder, grant, path, writer, folder }) => ({
      path: [...holder.at, "permissions", grant],
      message:
        `"${writer}" may write ${shown(folder)}, and so could make ${shown(path)} a link to any file; ` +
        `grant ${shown(folder)} itself here, or narrow the write grant of "${writer}"`,
    }));
}

function linkedGrants({ entries, source }: Plan): Problem[] {
  return findLeftLinks([...entries.values()], source.dir)
    .filter(({ holder }) => holder.enabled)
    .map(({ holder, grant, link }) => ({
      path: [...holder.at, "permissions", grant],
      message:
        `./${relative(source.dir, link)} is a link in a folder that a plugin could once write, so that plugin may have ` +
        "made it; remove the link, or grant the path that it leads to",
    }));
}

export function needsRestart(old: Plan, plan: Plan): Problem[] {
  // Where neither plan names a store, the deploy chooses it.
  const isChosen = !old.lastingStore || !plan.lastingStore;
  const pairs = {
    nats: [old.config.nats, plan.config.nats],
    [STORE]: isChosen ? [old.entries.get(STORE), plan.entries.get(STORE)] : [],
  };
  return Object.entries(pairs)
    .filter(([, [before, after]]) => !isDeepStrictEqual(before, after))
    .map(([key]) => ({ path: [key], message: "cannot change while running; restart to apply it" }));
}

/** Why each plugin that lacks a dependency must wait. */
export async function findBlocked(
  next: Versions,
  isLocal: (version: Version) => boolean,
  problems: Problem[],
): Promise<Map<string, string>> {
  const blocked = new Map<string, string>();
  const dependents = [...next.values()].filter(
    (version) => version.entry.enabled && Object.keys(version.dependencies).length,
  );
  if (dependents.length === 0) return blocked;
  const { default: semver } = await import("semver");

  const obstacle = (name: string, range: string): string | undefined => {
    const found = next.get(name);
    if (!found) return `it needs "${name}", which is missing${didYouMean(name, next.keys())}`;
    if (!found.entry.enabled || blocked.has(name))
      return `it needs "${name}", which is ${blocked.has(name) ? "waiting" : "disabled"}`;
    if (range === "*" || found.failure || !isLocal(found) || semver.satisfies(found.version ?? "", range))
      return undefined;
    return `it needs "${name}" ${range}, which ${found.version ? `is ${found.version}` : "has no version"}`;
  };
  for (const { entry, dependencies } of dependents) {
    for (const [name, range] of Object.entries(dependencies).filter(([, each]) => !semver.validRange(each))) {
      problems.push({ path: [...entry.at, "dependencies", name], message: `"${range}" is not a semver range` });
    }
  }
  for (let before = -1; before !== blocked.size; ) {
    before = blocked.size;
    for (const { entry, dependencies } of dependents) {
      const reason = Object.entries(dependencies)
        .map(([name, range]) => obstacle(name, range))
        .find(Boolean);
      if (reason) blocked.set(entry.name, reason);
    }
  }
  return blocked;
}

/** Tells what a deploy left out of service, and what a manifest asks for that the config does not grant. */
export function report({ entry, log, failure, blockedBy }: Version): void {
  if (failure) log.error({ code: failure.code, isStartFailure: true }, failure.message);
  if (blockedBy) log.warn(`"${entry.name}" is waiting: ${blockedBy}`);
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
