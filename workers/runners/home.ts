import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { realPath } from "../code/paths.js";

/** Makes the empty folder that is one child's home and its place for temporary files. */
export function makeHome(): string {
  return realPath(mkdtempSync(join(tmpdir(), "conclave-home-")));
}

export function removeHome(home: string | undefined): void {
  if (!home) return;
  try {
    if (process.platform === "win32") rmSync(home, { recursive: true, force: true });
    // A descendant that is still dying could swap a folder for a link. `rm` is safe against that, and `rmSync` is not.
    else if (readdirSync(home).length) execFileSync("rm", ["-rf", "--", home], { stdio: "ignore" });
    else rmdirSync(home);
  } catch {
    // A child may leave a folder that cannot be entered. It stays, as any temporary file might.
  }
}
