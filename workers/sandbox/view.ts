import { existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { isWithin, realPath } from "../code/paths.js";
import type { View } from "./wrappers.js";

const SYSTEM = [
  ...["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/etc/localtime", "/usr/share/zoneinfo"],
  // Distributions keep parts of Node here.
  ...["/usr/share/nodejs", "/usr/share/icu"],
];
const NETWORK = [
  ...["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/gai.conf"],
  ...["/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/usr/share/ca-certificates"],
];

export type Reach = Pick<View, "cwd" | "network"> & { read: string[]; write: string[]; links: Map<string, string> };

let runtime: string[] | undefined;

/** Node, and the folders of the libraries that it has loaded, wherever it was installed. */
function nodeRuntime(): string[] {
  const maps = process.platform === "linux" ? readFileSync("/proc/self/maps", "utf8") : "";
  const libraries = (maps.match(/\/.*\.so(\.[\d.]+)?$/gm) ?? []).filter((path) => !path.includes("/node_modules/"));
  return [process.execPath, ...SYSTEM, ...new Set(libraries.map(dirname))];
}

/** Node, the plugin's packages and its grants, and nothing else. */
export function viewOf({ read, write, links, cwd, network }: Reach): View {
  runtime ??= nodeRuntime();
  const wanted = [
    ...write.map((path) => ({ path, writable: true })),
    ...[...runtime, ...(network ? NETWORK : []), ...read].map((path) => ({ path, writable: false })),
  ];
  const mounts: View["mounts"] = [];
  const isShown = (path: string, writable = false) =>
    mounts.some((mount) => isWithin(path, mount.path) && (mount.writable || !writable));
  for (const mount of wanted.sort((a, b) => a.path.length - b.path.length)) {
    // A link that is already in view leads to the real path, which has a mount of its own.
    const needsOwn = mount.writable && realPath(mount.path) === mount.path;
    if (!isShown(mount.path, needsOwn) && existsSync(mount.path)) mounts.push(mount);
  }
  return { mounts, links: [...links].filter(([link]) => !isShown(link)), cwd, network };
}
