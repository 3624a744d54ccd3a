import { statSync } from "node:fs";

/**
 * A mount follows the file or folder that it was made for, and not its name. Notes what each path leads to now, and
 * gives the function that lists those that have since been replaced, created or removed.
 */
export function pin(paths: string[]): () => string[] {
  const before = paths.map(inodeOf);
  return () => paths.filter((path, index) => inodeOf(path) !== before[index]);
}

function inodeOf(path: string): number | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false })?.ino;
  } catch {
    return undefined;
  }
}
