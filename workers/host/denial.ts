// The words of a denial: what the plugin may not do, and the YAML that would allow it.
import { tmpdir } from "node:os";
import { dirname, relative, resolve } from "node:path";
import type { Placement } from "../../protocol/plugin/placement.js";
import { isWithin, withRealPaths } from "../code/paths.js";
import type { Refusal } from "../frames.js";
import { explainGap } from "../sandbox/advice.js";
import { type Confinement, shows } from "../sandbox/confinement.js";
import { networkGrant } from "../sandbox/network/refusals.js";

/** `grant` is absent if no grant would help. */
export type Explained = { message: string; resource?: string; grant?: string };

/** By the names that Node's permission model uses. */
const NODE_FEATURES = new Map([
  ["ChildProcess", "start a program"],
  ["WorkerThreads", "start a thread"],
]);

export function explainDenial(denial: Refusal, placement: Placement, confinement?: Confinement): Explained {
  const { resource } = denial;
  const refused = `"${placement.name}" may not ${actionOf(denial)}`;
  if (denial.isUnixSocket && confinement?.gaps.includes("unixSockets")) {
    return { message: `${refused}: ${explainGap("unixSockets")}`, resource };
  }
  const grant =
    (denial.isCode ? `${libFor(resource, placement.dir)} at the top of the config, or ` : "") +
    yamlFor(denial, placement, confinement);
  const trust = grant.includes("spawn: true") ? ", which is full trust" : "";
  const why = denial.isCredential ? ", which holds a credential" : "";
  const message = `${refused}${why}; to allow it, set ${grant}${trust}${alternativeTo(denial, placement)}`;
  return { message, resource, grant };
}

function actionOf({ grant, resource, isCode, isServer, isUnixSocket }: Refusal): string {
  if (grant === "network") {
    const place = isUnixSocket ? `the Unix socket ${resource.replace(/^\0/, "@")}` : resource;
    return `${isServer ? "listen on" : "reach"} ${place}`;
  }
  if (grant === "spawn") return NODE_FEATURES.get(resource) ?? `use ${resource}`;
  return `${{ read: isCode ? "import" : "read", write: "write", addons: "load" }[grant]} ${resource}`;
}

function yamlFor(denial: Refusal, { dir, isolation }: Placement, confinement?: Confinement): string {
  const { grant, resource, isCredential, isServer, isUnixSocket } = denial;
  if (isolation === "wasm" && grant === "spawn") return "isolation: process";
  const other = grant === "network" && !isServer && !isUnixSocket ? networkGrant(resource) : "true";
  const value = grant === "read" || grant === "write" ? `[${pathInYaml(resource, dir)}]` : other;
  const path = isUnixSocket && confinement ? socketPathGrant(denial, dir, confinement) : "";
  const isGrantable = isolation === "process" || isCredential;
  return `${isGrantable ? "" : "isolation: process and "}permissions: { ${grant}: ${value}${path} }`;
}

/** A Unix socket is a file as well, unless it is abstract. A server creates that file, so it must write the folder. */
function socketPathGrant({ resource, isServer }: Refusal, dir: string, confinement: Confinement): string {
  if (resource.startsWith("\0")) return "";
  const path = resolve(dir, resource);
  if (shows(confinement, path, isServer)) return "";
  return isServer ? `, write: [${pathInYaml(dirname(path), dir)}]` : `, read: [${pathInYaml(path, dir)}]`;
}

/** A way to do the same thing that gives away less than the grant does. */
function alternativeTo({ grant, resource }: Refusal, { dir }: Placement): string {
  if (resource === "ChildProcess") return ", or call a `command` plugin, whose program stays in a sandbox";
  const path = resolve(dir, resource);
  const holdsIt = (folder: string) => folder === path || folder === dirname(path);
  const isTemporary = grant === "write" && withRealPaths(["/tmp", tmpdir()]).some(holdsIt);
  return isTemporary ? ", or write below os.tmpdir(), which needs no grant" : "";
}

/** The file's folder, unless that would open the whole project. */
function libFor(file: string, dir: string): string {
  const holdsProject = withRealPaths([dir]).some((folder) => isWithin(folder, dirname(file)));
  return `lib: [${pathInYaml(holdsProject ? file : dirname(file), dir)}]`;
}

function pathInYaml(path: string, dir: string): string {
  const base = withRealPaths([dir]).find((folder) => isWithin(path, folder));
  return JSON.stringify(base ? `./${relative(base, path)}` : path);
}
