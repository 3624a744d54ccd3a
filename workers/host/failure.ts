import { relative } from "node:path";
import { ConclaveError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/plugin/context.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import { isWithin, withRealPaths } from "../code/paths.js";
import type { Denial } from "../code/program.js";
import type { Failure } from "../frames.js";
import type { Ending } from "../runners/wire.js";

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
  const { denial, stack, code, message: reported } = failure;
  const origin = origins.length > 1 ? new AggregateError(origins) : origins[0];
  if (!denial)
    return new ConclaveError(code, reported, { ...failure, cause: stack ? { stack, cause: origin } : origin });
  const { resource } = denial;
  const grant = yamlFor(denial, placement);
  const action = { read: "read", write: "write", network: "reach", spawn: "use" }[denial.grant];
  const trust = grant.includes("spawn: true") ? ", which is full trust" : "";
  const why = denial.isCredential ? ", which holds a credential" : "";
  const message = `"${placement.name}" may not ${action} ${resource}${why}; to allow it, set ${grant}${trust}`;
  log.warn({ code: "PERMISSION_DENIED", resource, grant }, message);
  return new ConclaveError("PERMISSION_DENIED", message, { cause: origin });
}

function yamlFor({ grant, resource, isCredential }: Denial, { dir, isolation }: Placement): string {
  if (isolation === "wasm" && grant === "spawn") return "isolation: process";
  const base = withRealPaths([dir]).find((folder) => isWithin(resource, folder));
  const path = base ? `./${relative(base, resource)}` : resource;
  const value = grant === "read" || grant === "write" ? `[${JSON.stringify(path)}]` : "true";
  const isGrantable = isolation === "process" || isCredential;
  return `${isGrantable ? "" : "isolation: process and "}permissions: { ${grant}: ${value} }`;
}
