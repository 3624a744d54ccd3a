import { existsSync, lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, extname, resolve } from "node:path";
import type { Permissions } from "../../protocol/plugin/placement.js";
import { isWithin, realPath, withRealPaths } from "../code/paths.js";
import type { Policy } from "./policy.js";
import { noteWritten } from "./written-folders.js";

/** What the config gives one entry. */
export type Grantee = { name: string; dir: string; maxMemory: number; permissions: Permissions };

/** Dates and numbers must come out as they do in the host. */
const REGION = ["TZ", "LANG", "LC_ALL", "LC_MESSAGES"];
const CERTIFICATES = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/** The policy that gives an entry's grants and nothing more. Creates the paths that it may write. */
export function policyOf({ name, dir, permissions }: Grantee): Policy {
  const cwd = realPath(dir);
  const names = [...permissions.env, ...REGION, ...(permissions.spawn ? ["PATH"] : [])];
  const env = Object.fromEntries(
    names.flatMap((each) => (each in process.env ? [[each, `${process.env[each]}`]] : [])),
  );
  const writable = permissions.write.filter((path) => !mayBeRedirected(path, permissions.write));
  for (const path of permissions.spawn ? [] : writable) {
    create(path);
    noteWritten(dir, path);
  }
  const certificates = CERTIFICATES.flatMap((each) => (env[each] ? [resolve(cwd, env[each])] : []));
  const read = withRealPaths([...permissions.read, ...certificates].filter((path) => !mayBeRedirected(path, writable)));
  const write = withRealPaths(writable);
  const network = Array.isArray(permissions.network) && !permissions.network.length ? false : permissions.network;
  return { name, read, write, links: new Map(), network, cwd, env };
}

/** Inside a folder that it may write, a program can make a granted path a link to anywhere, ready for its next start. */
function mayBeRedirected(path: string, writable: string[]): boolean {
  const folders = withRealPaths(outermost(writable).filter((folder) => folder !== path));
  const isInside = (inner: string) => folders.some((folder) => isWithin(inner, folder));
  let existing = path;
  while (!existsSync(existing) && existing !== dirname(existing)) existing = dirname(existing);
  const dangles = existing !== path && lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  return isInside(path) && (dangles || (isInside(existing) && !isInside(realPath(existing))));
}

/** Only what exists can be mounted, and Node grants what lies below a path only if it finds a folder there. */
function create(path: string): void {
  if (existsSync(path)) return;
  mkdirSync(extname(path) ? dirname(path) : path, { recursive: true });
  if (extname(path)) writeFileSync(path, "", { flag: "a" });
}

export function outermost(paths: string[]): string[] {
  return [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isWithin(path, other)));
}
