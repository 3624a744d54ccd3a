import { existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { isWithin, realPath } from "../code/paths.js";
import type { Policy } from "./policy.js";

/** What a program is to see of the machine's files. No path lies within another that gives as much. */
export interface View {
  mounts: { path: string; writable: boolean }[];
  links: [link: string, target: string][];
}

export const DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];

const SYSTEM = [
  "/lib",
  "/lib64",
  "/usr/lib",
  "/usr/lib64",
  "/etc/ld.so.cache",
  "/etc/localtime",
  "/usr/share/zoneinfo",
];
const RESOLVER = ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/gai.conf"];
const CERTIFICATES = [
  ...["/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust"],
  "/usr/share/ca-certificates",
];

let runtime: string[] | undefined;

/** The host's own program, and the folders of the libraries that it has loaded, wherever it was installed. */
export function hostRuntime(): string[] {
  if (runtime) return runtime;
  const maps = process.platform === "linux" ? readFileSync("/proc/self/maps", "utf8") : "";
  const libraries = (maps.match(/\/.*\.so(\.[\d.]+)?$/gm) ?? []).filter((path) => !path.includes("/node_modules/"));
  // Distributions keep parts of Node in the last two.
  runtime = [process.execPath, ...new Set(libraries.map(dirname)), "/usr/share/nodejs", "/usr/share/icu"];
  return runtime;
}

/**
 * The system's libraries and the policy's paths, and nothing else. With a list of hosts there is no resolver
 * configuration, so lookups go to 127.0.0.1, where the relay answers them.
 */
export function viewOf({ read, write, links, network }: Policy): View {
  const system = [...SYSTEM, ...(network ? CERTIFICATES : []), ...(network === true ? RESOLVER : [])];
  const wanted = [
    ...write.map((path) => ({ path, writable: true })),
    ...[...system, ...read].map((path) => ({ path, writable: false })),
  ];
  const mounts: View["mounts"] = [];
  const isShown = (path: string, writable = false) =>
    mounts.some((mount) => isWithin(path, mount.path) && (mount.writable || !writable));
  for (const mount of wanted.sort((a, b) => a.path.length - b.path.length)) {
    // A link that is already in view leads to the real path, which has a mount of its own.
    const needsOwn = mount.writable && realPath(mount.path) === mount.path;
    if (!isShown(mount.path, needsOwn) && existsSync(mount.path)) mounts.push(mount);
  }
  return { mounts, links: [...new Map([...links, ["/dev/fd", "/proc/self/fd"]])].filter(([link]) => !isShown(link)) };
}
