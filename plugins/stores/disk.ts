import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

/** Where stores keep their files by default, beside the config. */
export const HOME = ".conclave";

/** Runs a step that fails with one of these codes when another process has got there first. */
export function unless<T>(codes: string[], step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (!codes.includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    return undefined;
  }
}

/** Makes a folder that only its owner can enter. The default folder also keeps itself out of git. */
export function makePrivateFolder(folder: string): void {
  const first = mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (first && basename(first) === HOME) writeFileSync(join(first, ".gitignore"), "*\n", { mode: 0o600 });
}

/** Removes cleared records from the disk a little later, so that many clears share the cost. */
export class Erasure {
  private timer?: NodeJS.Timeout;

  constructor(private readonly erase: () => void) {}

  schedule(delay: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      try {
        this.erase();
      } catch {
        // Nobody waits here to be told. A lasting fault also fails the next write.
        this.schedule(delay);
      }
    }, delay).unref();
  }

  /** Says whether one was due. */
  cancel(): boolean {
    const due = this.timer !== undefined;
    clearTimeout(this.timer);
    this.timer = undefined;
    return due;
  }
}
