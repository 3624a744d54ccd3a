import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

/** Where stores keep their files by default, beside the config. */
export const HOME = ".conclave";

/** Runs a step that creates a file, unless another process has got there first. */
export function unlessExists(create: () => void): void {
  try {
    create();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
}

/** Makes a folder that only its owner can enter. The default folder also keeps itself out of git. */
export function makePrivateFolder(folder: string): void {
  const first = mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (first && basename(first) === HOME) writeFileSync(join(first, ".gitignore"), "*\n", { mode: 0o600 });
}
