import { type Dirent, readdirSync, realpathSync, statSync } from "node:fs";
import { join, sep } from "node:path";

/** Whether `path` is `folder` or lies below it. Both are absolute and normal. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** The path with its symbolic links followed, or as it is if nothing is there. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

export function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
}

/** Each path as it was written and as it really is: code may come to a file by either. */
export function withRealPaths(paths: string[]): string[] {
  return [...new Set(paths.flatMap((path) => [path, realPath(path)]))];
}

/** Whether a package manager put it there. */
export function isInstalled(path: string): boolean {
  return path.split(sep).includes("node_modules");
}

/**
 * The fewest paths that cover a folder but for some of its entries: Node can grant a path, but not make an exception
 * to it. What a package manager installed is taken whole.
 */
export function without(folder: string, isLeftOut: (entry: Dirent, path: string) => boolean): string[] {
  if (isInstalled(folder)) return [folder];
  const entries = readdirSync(folder, { withFileTypes: true });
  const parts = entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    if (isLeftOut(entry, path)) return [];
    return entry.isDirectory() ? without(path, isLeftOut) : [path];
  });
  const shown = new Set(parts);
  // Granted on its own, a link would be followed to wherever it leads.
  const links = new Set(entries.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(folder, name)));
  return entries.every(({ name }) => shown.has(join(folder, name)))
    ? [folder]
    : parts.filter((path) => !links.has(path));
}

/** A folder but for what is hidden in it, such as `.env` and `.git`. */
export function withoutHidden(folder: string): string[] {
  return without(folder, (entry) => entry.name.startsWith(".") || entry.isSymbolicLink());
}
