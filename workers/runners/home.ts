import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { realPath } from "../code/paths.js";

/** Makes the empty folder that is one child's home and its place for temporary files. */
export function makeHome(): string {
  return realPath(mkdtempSync(join(tmpdir(), "conclave-home-")));
}

export function removeHome(home: string | undefined): void {
  try {
    if (home) rmSync(home, { recursive: true, force: true });
  } catch {
    // A child may leave a folder that cannot be entered. It stays, as any temporary file might.
  }
}
