import { ConclaveError } from "../../protocol/errors.js";
import type { Failure, Refusal, SystemError } from "../frames.js";

type Thrown = Error & {
  code?: unknown;
  permission?: string;
  resource?: string;
  denial?: Refusal;
  syscall?: unknown;
  path?: unknown;
  address?: unknown;
  port?: unknown;
};

const MAX_TEXT = 8192;
const MAX_CAUSES = 8;
const MAX_RELATED = 32;

/** By the names that Node's permission model uses. Whatever else it refuses needs full trust. */
const GRANTS: Record<string, Refusal["grant"]> = {
  FileSystemRead: "read",
  FileSystemWrite: "write",
  Net: "network",
};

/** A thrown value as it is sent to the host. `caught` is a refusal that the plugin met on its way to this error. */
export function toFailure(thrown: unknown, caught?: Error): Failure {
  const error = ConclaveError.from(thrown);
  const stack = thrown instanceof Error ? stackOf(thrown).slice(0, MAX_TEXT) : undefined;
  const failure = { ...error.toJSON(), message: error.message.slice(0, MAX_TEXT), stack };
  // A plugin that gave the error a code of its own has dealt with the cause.
  if (error.code !== "PLUGIN_FAILED") return failure;
  const evidence = evidenceIn(thrown);
  return evidence || !caught ? { ...failure, ...evidence } : { ...failure, ...evidenceIn(caught), wasCaught: true };
}

/** "fetch failed" says nothing without its cause. */
function stackOf({ stack, cause }: Error, depth = 0): string {
  return cause instanceof Error && depth < MAX_CAUSES
    ? `${stack}\ncaused by: ${stackOf(cause, depth + 1)}`
    : `${stack}`;
}

function evidenceIn(thrown: unknown): Pick<Failure, "denial" | "systemError"> | undefined {
  const errors = relatedTo(thrown);
  const denial = errors.map(denialOf).find(Boolean);
  if (denial) return { denial };
  const systemError = errors.map(systemErrorOf).find(Boolean);
  return systemError && { systemError };
}

/** The error and those that it holds. Libraries keep a cause under names of their own, such as `detail` or `original`. */
function relatedTo(thrown: unknown): Thrown[] {
  const found = new Set(thrown instanceof Error ? [thrown] : []);
  for (const error of found) {
    const fields = Object.values(Object.getOwnPropertyDescriptors(error)).map(({ value }) => value);
    for (const inner of [error.cause, ...fields].flat()) {
      if (inner instanceof Error && found.size < MAX_RELATED) found.add(inner);
    }
  }
  return [...found];
}

/** A wrapper often copies its cause's `code` and nothing else, so the code alone does not say what was refused. */
function denialOf({ code, message, permission, resource, denial }: Thrown): Refusal | undefined {
  if (code === "ERR_DLOPEN_DISABLED") return { grant: "addons", resource: "a native addon" };
  if (code !== "ERR_ACCESS_DENIED") return undefined;
  if (denial) return denial;
  if (permission) {
    const grant = GRANTS[permission];
    // `mkdtemp` names a template, and only the folder above it can be granted.
    const path = String(resource).replace(/[\\/][^\\/]*XXXXXX$/, "");
    return grant ? { grant, resource: path } : { grant: "spawn", resource: permission };
  }
  // Node names fsync, symlink and the like only in its message.
  const api = /^[\w.]+(?= API (is disabled|requires))|^process\.binding$/.exec(message)?.[0];
  return api ? { grant: "spawn", resource: api } : undefined;
}

/** Only the host knows whether its sandbox is behind one of these. */
function systemErrorOf({ code, message, syscall, path, address, port }: Thrown): SystemError | undefined {
  if (code === "ERR_UNKNOWN_BUILTIN_MODULE") return { code, syscall: "import", path: /\S*$/.exec(message)?.[0] };
  if (typeof code !== "string" || typeof syscall !== "string") return undefined;
  const isTcp = typeof port === "number" && port >= 0;
  const place = isTcp ? undefined : (path ?? address);
  return { code, syscall, path: typeof place === "string" ? place.slice(0, MAX_TEXT) : undefined };
}
