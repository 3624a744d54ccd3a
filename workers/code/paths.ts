import { readdirSync, realpathSync } from "node:fs";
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

/** Each path as it was written and as it really is: code may come to a file by either. */
export function withRealPaths(paths: string[]): string[] {
  return [...new Set(paths.flatMap((path) => [path, realPath(path)]))];
}

/**
 * The fewest paths that cover a folder but for what is hidden in it, such as `.env` and `.git`: Node can grant a
 * path, but not make an exception to it. What a package manager installed is taken whole.
 */
export function withoutHidden(folder: string): string[] {
  if (folder.split(sep).includes("node_modules")) return [folder];
  const entries = readdirSync(folder, { withFileTypes: true });
  const parts = entries.flatMap((entry) => {
    if (entry.name.startsWith(".") || entry.isSymbolicLink()) return [];
    const path = join(folder, entry.name);
    return entry.isDirectory() ? withoutHidden(path) : [path];
  });
  const shown = new Set(parts);
  return entries.every(({ name }) => shown.has(join(folder, name))) ? [folder] : parts;
}
