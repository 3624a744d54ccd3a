import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** Where stores keep their files by default, beside the config. */
export const HOME = ".conclave";

/** Runs a step whose failure with one of these codes does no harm, as when another process has got there first. */
export function unless<T>(codes: string[], step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (!codes.includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    return undefined;
  }
}

/**
 * Makes a folder that only its owner can enter. The default folder is also kept out of git, even if it already existed.
 */
export function makePrivateFolder(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const home = [folder, dirname(folder)].find((path) => basename(path) === HOME);
  if (!home) return;
  // This is done once, so that the owner's later changes are kept. A mounted volume may belong to someone else.
  unless(["EEXIST", "EPERM"], () => {
    writeFileSync(join(home, ".gitignore"), "*\n", { flag: "wx", mode: 0o600 });
    chmodSync(home, 0o700);
  });
}
