// The system's sandbox refuses with ordinary errors, such as ENOENT for a path that it hides.
import { resolve } from "node:path";
import { realPath } from "../code/paths.js";
import type { Refusal, SystemError } from "../frames.js";
import { type Confinement, shows } from "../sandbox/confinement.js";

const HIDDEN_OR_REFUSED = ["ENOENT", "EACCES", "EROFS"];

/** The denial behind a system error, if the sandbox is its cause. */
export function denialBehind(error: SystemError, dir: string, confinement: Confinement): Refusal | undefined {
  const { code, syscall, path } = error;
  // The sandbox turns this module off, and older versions of Node do not have it.
  if (syscall === "import") {
    const isTurnedOff = path === "node:sqlite" && process.allowedNodeEnvironmentFlags.has("--no-experimental-sqlite");
    return isTurnedOff ? { grant: "spawn", resource: path } : undefined;
  }
  if (syscall === "uv_os_get_passwd") {
    return shows(confinement, "/etc/passwd") ? undefined : { grant: "read", resource: "/etc/passwd" };
  }
  if (path === undefined || !HIDDEN_OR_REFUSED.includes(code)) return undefined;
  const absolute = resolve(realPath(dir), path);
  if (syscall === "connect" || syscall === "listen") {
    const isServer = syscall === "listen";
    const isHidden = !path.startsWith("\0") && !shows(confinement, absolute, isServer);
    const isRefused = isHidden || confinement.gaps.includes("unixSockets");
    return isRefused ? { grant: "network", resource: path, isUnixSocket: true, isServer } : undefined;
  }
  // Node's permission model judges a link by where it lies, and the system by where it leads.
  // The host follows no link that the plugin could have made, since the answer would describe files outside the sandbox.
  if (!shows(confinement, absolute) || shows(confinement, absolute, true)) return undefined;
  const target = realPath(absolute);
  return shows(confinement, target) ? undefined : { grant: "read", resource: target };
}
