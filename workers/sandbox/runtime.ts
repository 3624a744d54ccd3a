import { accessSync, constants, statSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { ConclaveError } from "../../protocol/errors.js";
import { withRealPaths } from "../code/paths.js";

/** A program's file, and what it needs in order to start besides the system's libraries. */
export interface Runtime {
  file: string;
  read: string[];
  /** Symbolic links outside `read` that lead into it. */
  links: Map<string, string>;
  /** Its own PATH. */
  path: string[];
}

const SYSTEM_PROGRAMS = ["/usr/bin", "/bin"];

export function runtimeOf(command: string, cwd: string): Runtime {
  const file = /[\\/]/.test(command) ? resolve(cwd, command) : findOnPath(command);
  if (!file || !isProgram(file)) throw new ConclaveError("NOT_FOUND", `there is no program "${command}"`);
  const read = withRealPaths([file, ...SYSTEM_PROGRAMS]);
  return { file, read, links: new Map(), path: [...new Set([dirname(file), ...SYSTEM_PROGRAMS])] };
}

/** Looks on the host's PATH. A relative folder there is passed over, since a plugin may be able to write to it. */
export function findOnPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  return [...folders, ...SYSTEM_PROGRAMS].map((folder) => join(folder, name)).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
