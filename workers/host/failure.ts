import { dirname, relative } from "node:path";
import { ConclaveError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/plugin/context.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import { isWithin, withRealPaths } from "../code/paths.js";
import type { Denial } from "../code/program.js";
import { mapStack } from "../code/stacks.js";
import type { Failure } from "../frames.js";
import type { Ending } from "../runners/wire.js";
import { networkGrant } from "../sandbox/network/refusals.js";

/** The worker died under a call. */
export class Crash extends ConclaveError {
  constructor(
    name: string,
    idempotent: boolean,
    readonly ending: Ending,
  ) {
    const retryable = idempotent && !ending.code ? true : undefined;
    super(ending.code ?? "PLUGIN_CRASHED", `the worker of "${name}" crashed: ${ending.reason}`, { retryable });
  }
}

/**
 * The error that a guest reports, with the host's errors that led to it (`origins`) as its causes. A denial is logged,
 * with the YAML that would lift it.
 */
export function fromFailure(failure: Failure, placement: Placement, log: Log, origins: Error[] = []): ConclaveError {
  const { denial, code, message: reported } = failure;
  // QuickJS cannot map its own stacks.
  const stack = failure.stack && mapStack(failure.stack);
  const origin = origins.length > 1 ? new AggregateError(origins) : origins[0];
  if (!denial)
    return new ConclaveError(code, reported, { ...failure, cause: stack ? { stack, cause: origin } : origin });
  const { resource } = denial;
  const grant =
    (denial.isCode ? `${libFor(resource, placement.dir)} at the top of the config, or ` : "") +
    yamlFor(denial, placement);
  const action = {
    read: denial.isCode ? "import" : "read",
    write: "write",
    network: "reach",
    addons: "load",
    spawn: "use",
  }[denial.grant];
  const trust = grant.includes("spawn: true") ? ", which is full trust" : "";
  const why = denial.isCredential ? ", which holds a credential" : "";
  const message = `"${placement.name}" may not ${action} ${resource}${why}; to allow it, set ${grant}${trust}`;
  log.warn({ code: "PERMISSION_DENIED", resource, grant }, message);
  return new ConclaveError("PERMISSION_DENIED", message, { cause: origin });
}

function yamlFor({ grant, resource, isCredential }: Denial, { dir, isolation }: Placement): string {
  if (isolation === "wasm" && grant === "spawn") return "isolation: process";
  const other = grant === "network" ? networkGrant(resource) : "true";
  const value = grant === "read" || grant === "write" ? `[${pathInYaml(resource, dir)}]` : other;
  const isGrantable = isolation === "process" || isCredential;
  return `${isGrantable ? "" : "isolation: process and "}permissions: { ${grant}: ${value} }`;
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
