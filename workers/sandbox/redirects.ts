import { existsSync, readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Permissions } from "../../protocol/plugin/placement.js";
import { isWithin, realPath } from "../code/paths.js";
import { writtenFolders } from "./written-folders.js";

type Holder = { name: string; permissions: Permissions | undefined };

/** The `path` that `holder` is granted is reached through `folder`, which `writer` may change. */
export type Redirect<T> = { holder: T; grant: "read" | "write"; path: string; writer: string; folder: string };

/**
 * The grants that another plugin could replace with a link to anywhere. A look at the link would not do, since the
 * writer may be running, and can swap it between the look and the mount.
 */
export function findRedirects<T extends Holder>(entries: T[]): Redirect<T>[] {
  // A plugin with `spawn` has every file anyway.
  const confined = entries.filter(({ permissions }) => permissions && !permissions.spawn);
  const writable = confined.flatMap(({ name, permissions }) =>
    (permissions?.write ?? []).map((folder) => ({ writer: name, folder, real: resolveLinks(folder) })),
  );
  if (writable.length === 0) return [];
  return confined.flatMap((holder) =>
    (["read", "write"] as const).flatMap((grant) =>
      (holder.permissions?.[grant] ?? []).flatMap((path) => {
        const passed = lookupsFor(path);
        const found = writable.find(
          ({ writer, real }) => writer !== holder.name && passed.some((each) => isWithin(each.folder, real)),
        );
        return found ? [{ holder, grant, path, writer: found.writer, folder: found.folder }] : [];
      }),
    ),
  );
}

/** The `path` that `holder` is granted is reached through `link`, which a sandbox may have made. */
export type LeftLink<T> = { holder: T; grant: "read" | "write"; path: string; link: string };

/** The grants that pass through a link in a folder that no plugin may write now, but that one could before. */
export function findLeftLinks<T extends Holder>(entries: T[], dir: string): LeftLink<T>[] {
  const grants = entries.flatMap((holder) =>
    (["read", "write"] as const).flatMap((grant) =>
      (holder.permissions?.spawn ? [] : (holder.permissions?.[grant] ?? [])).map((path) => ({ holder, grant, path })),
    ),
  );
  const written = grants.length ? writtenFolders(dir) : [];
  if (written.length === 0) return [];
  // `findRedirects` and the sandbox's own policy see to the folders that may still be written.
  const writable = grants
    .filter(({ grant, path }) => grant === "write" && !lookupsFor(path).some((lookup) => isPlanted(lookup, written)))
    .map(({ path }) => resolveLinks(path));
  return grants.flatMap((granted) => {
    const left = lookupsFor(granted.path).find((lookup) => isPlanted(lookup, written) && !isIn(writable, lookup));
    return left ? [{ ...granted, link: left.name }] : [];
  });
}

const isIn = (folders: string[], { folder }: Lookup): boolean => folders.some((outer) => isWithin(folder, outer));
const isPlanted = (lookup: Lookup, written: string[]) => isIn(written, lookup) && targetOf(lookup.name) !== undefined;

/** A path whose last name the system looks up in this real folder. */
type Lookup = { name: string; folder: string };

/** All that the system looks up to reach the path, and what links on the way lead through. */
function lookupsFor(path: string): Lookup[] {
  const lookups: Lookup[] = [];
  const names = new Set([path]);
  for (const name of names) {
    if (name === dirname(name)) continue;
    const folder = resolveLinks(dirname(name));
    lookups.push({ name, folder });
    names.add(dirname(name));
    const target = targetOf(name);
    if (target !== undefined) names.add(resolve(folder, target));
  }
  return lookups;
}

/** As `realPath`, but the end of the path need not exist yet. */
function resolveLinks(path: string): string {
  if (existsSync(path) || path === dirname(path)) return realPath(path);
  return join(resolveLinks(dirname(path)), basename(path));
}

function targetOf(link: string): string | undefined {
  try {
    return readlinkSync(link);
  } catch {
    return undefined;
  }
}
