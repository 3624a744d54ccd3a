import { existsSync, readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Permissions } from "../../protocol/plugin/placement.js";
import { isWithin, realPath } from "../code/paths.js";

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
        const passed = foldersOnTheWay(path);
        const found = writable.find(
          ({ writer, real }) => writer !== holder.name && passed.some((each) => isWithin(each, real)),
        );
        return found ? [{ holder, grant, path, writer: found.writer, folder: found.folder }] : [];
      }),
    ),
  );
}

/** The real folders in which the system looks up a name to reach the path, those that links lead through included. */
function foldersOnTheWay(path: string): string[] {
  const folders: string[] = [];
  const steps = new Set([path]);
  for (const step of steps) {
    if (step === dirname(step)) continue;
    const folder = resolveLinks(dirname(step));
    folders.push(folder);
    steps.add(dirname(step));
    const target = targetOf(step);
    if (target !== undefined) steps.add(resolve(folder, target));
  }
  return folders;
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
