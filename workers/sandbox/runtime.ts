import { execFileSync } from "node:child_process";
import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  statSync,
} from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { ConclaveError } from "../../protocol/errors.js";
import { Packages } from "../code/packages.js";
import { realPath, withRealPaths } from "../code/paths.js";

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
/** Parts of the system's interpreters that lie outside its library folders. */
const SYSTEM_SUPPORT = ["/etc/alternatives", "/usr/libexec", "/usr/share/perl", "/usr/share/perl5"];
/** Paths that show a folder to be a language's installation, and not one of the user's that has a `bin`. */
const INSTALLATION_MARKS = ["conda-meta", "lib/ruby", "lib/jvm.cfg"];
const INSTALLED_PACKAGE = /^(.*)\/node_modules\/((?:@[^/]+\/)?[^/]+)\//;
const SHIM = /\/\.?(pyenv|rbenv|nodenv|asdf|mise)\/shims\/[^/]+$/;

const shimTargets = new Map<string, string>();

export function runtimeOf(command: string, cwd: string): Runtime {
  const file = /[\\/]/.test(command) ? resolve(cwd, command) : findProgram(command, cwd);
  if (!file || !isProgram(file)) throw new ConclaveError("NOT_FOUND", whyNoProgram(command, file));
  const read = [...SYSTEM_PROGRAMS, ...SYSTEM_SUPPORT];
  const links = new Map<string, string>();
  const packages = new Packages([]);
  // The loop also visits the interpreters that it adds.
  const programs = new Set([file]);
  for (const program of programs) {
    const real = realPath(program);
    read.push(real, ...installationOf(real));
    for (const link of linksFrom(program)) links.set(link, real);
    const [, folder, name] = INSTALLED_PACKAGE.exec(real) ?? [];
    if (folder && name) packages.add(name, folder);
    const environment = dirname(dirname(program));
    const interpreters = [interpreterOf(real, cwd)];
    if (existsSync(join(environment, "pyvenv.cfg"))) {
      read.push(...["pyvenv.cfg", "bin", "lib", "lib64"].map((part) => join(environment, part)));
      interpreters.push(join(environment, "bin/python"));
    }
    for (const each of interpreters) if (each && isProgram(each)) programs.add(each);
  }
  return {
    file,
    read: withRealPaths([...read, ...packages.folders.keys()].filter(existsSync)),
    links: new Map([...links, ...packages.links]),
    path: [...new Set([...[...programs].reverse().map((program) => dirname(program)), ...SYSTEM_PROGRAMS])],
  };
}

function whyNoProgram(command: string, file: string | undefined): string {
  if (file && existsSync(file) && statSync(file).isFile()) return `"${command}" is not executable; run chmod +x on it`;
  return `there is no program "${command}"${command.includes(" ") ? "; its arguments go in args" : ""}`;
}

/** A version manager's shim needs the user's home folder, so the manager is asked which program it stands for. */
function findProgram(name: string, cwd: string): string | undefined {
  const found = findOnPath(name);
  const manager = found && SHIM.exec(found)?.[1];
  if (!found || !manager) return found;
  const key = JSON.stringify([found, cwd]);
  const file = findOnPath(manager) ?? join(found, "../../bin", manager);
  try {
    const target =
      shimTargets.get(key) ??
      execFileSync(file, ["which", name], { cwd, stdio: "pipe", timeout: 10_000 }).toString().trim();
    shimTargets.set(key, target);
    return target;
  } catch (cause) {
    throw new ConclaveError("NOT_FOUND", `${manager} has no program "${name}" for ${cwd}`, { cause });
  }
}

/** The programs and libraries beside an interpreter that lies in an installation of its own. */
function installationOf(program: string): string[] {
  const prefix = dirname(dirname(program));
  const lib = join(prefix, "lib");
  if (basename(dirname(program)) !== "bin" || !existsSync(lib)) return [];
  const marks = [
    ...INSTALLATION_MARKS,
    ...readdirSync(lib)
      .filter((name) => name.startsWith("python"))
      .map((name) => `lib/${name}/os.py`),
  ];
  return marks.some((mark) => existsSync(join(prefix, mark))) ? [lib, dirname(program)] : [];
}

/** The program that a script's first line names, directly or through `env`. */
function interpreterOf(file: string, cwd: string): string | undefined {
  const head = Buffer.alloc(256);
  const descriptor = openSync(file, "r");
  const length = readSync(descriptor, head);
  closeSync(descriptor);
  const [, line, ending] = /^#![ \t]*(.+)(\r?)/.exec(head.toString("utf8", 0, length)) ?? [];
  // The kernel takes the carriage return for part of the line's last word.
  const [first, ...rest] = line?.split(/\s+/) ?? [];
  if (ending && rest.length <= Number(basename(first ?? "") === "env")) {
    throw new ConclaveError("NOT_FOUND", `${file} has Windows line endings, so its #! line names no program`);
  }
  if (!first || basename(first) !== "env") return first && resolve(cwd, first);
  const name = rest.find((word) => /^[^-=/][^=/]*$/.test(word));
  return name && findProgram(name, cwd);
}

/** Each symbolic link on the way from a path to its file. */
function linksFrom(path: string): string[] {
  if (!lstatSync(path).isSymbolicLink()) return [];
  return [path, ...linksFrom(resolve(realPath(dirname(path)), readlinkSync(path)))];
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
