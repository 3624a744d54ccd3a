import { ConclaveError } from "../../protocol/errors.js";
import type { Denial } from "../code/program.js";
import type { Failure } from "../frames.js";

type Thrown = { code?: unknown; permission?: string; resource?: string; denial?: Denial; cause?: unknown };

const MAX_TEXT = 8192;
const MAX_CAUSES = 8;

/** By the names that Node's permission model uses. Whatever else it refuses needs full trust. */
const GRANTS: Record<string, Denial["grant"]> = {
  FileSystemRead: "read",
  FileSystemWrite: "write",
  Net: "network",
};

/** A thrown value as it is sent to the host. */
export function toFailure(thrown: unknown): Failure {
  const error = ConclaveError.from(thrown);
  const stack = thrown instanceof Error ? stackOf(thrown).slice(0, MAX_TEXT) : undefined;
  // A plugin that gave the error a code of its own has dealt with the cause.
  const denial = error.code === "PLUGIN_FAILED" ? findDenial(thrown) : undefined;
  return { ...error.toJSON(), message: error.message.slice(0, MAX_TEXT), stack, denial };
}

/** "fetch failed" says nothing without its cause. */
function stackOf({ stack, cause }: Error, depth = 0): string {
  return cause instanceof Error && depth < MAX_CAUSES
    ? `${stack}\ncaused by: ${stackOf(cause, depth + 1)}`
    : `${stack}`;
}

function findDenial(thrown: unknown, depth = 0): Denial | undefined {
  if (!(thrown instanceof Error) || depth > MAX_CAUSES) return undefined;
  const { code, permission = "", resource, denial, cause } = thrown as Thrown;
  if (code === "ERR_DLOPEN_DISABLED") return { grant: "addons", resource: "a native addon" };
  if (code !== "ERR_ACCESS_DENIED") {
    const causes = thrown instanceof AggregateError ? thrown.errors : [cause];
    return causes.map((each) => findDenial(each, depth + 1)).find(Boolean);
  }
  if (denial) return denial;
  const grant = GRANTS[permission];
  if (grant) return { grant, resource: String(resource) };
  // Node names fsync, fchmod and the like only in its message.
  const api = /^\w+(?= API is disabled)/.exec(thrown.message)?.[0] ?? "a restricted Node API";
  return { grant: "spawn", resource: [permission, resource].filter(Boolean).join(" ") || api };
}
