import { hash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { HOME, makePrivateFolder, unless } from "../../protocol/util/home.js";
import { isWithin, realPath } from "../code/paths.js";

/** Holds one small file for each path, so that processes need no lock. */
const notesIn = (dir: string): string => join(dir, HOME, "written");

/** Notes that a sandbox may write this path. The links that it makes there outlast its plugin and its grant. */
export function noteWritten(dir: string, path: string): void {
  const [project, real] = [realPath(dir), realPath(path)];
  // A path in the project is still found after the project has moved.
  const name = isWithin(real, project) ? `./${relative(project, real)}` : real;
  unless(["EEXIST", "EROFS", "EACCES", "EPERM"], () => {
    makePrivateFolder(notesIn(dir));
    writeFileSync(join(notesIn(dir), hash("sha256", name).slice(0, 16)), name, { flag: "wx" });
  });
}

/** The real paths that any of this project's sandboxes has been able to write. */
export function writtenFolders(dir: string): string[] {
  const files = unless(["ENOENT", "ENOTDIR", "EACCES"], () => readdirSync(notesIn(dir))) ?? [];
  const names = files.map((file) => readFileSync(join(notesIn(dir), file), "utf8"));
  return names.filter(Boolean).map((name) => resolve(realPath(dir), name));
}
