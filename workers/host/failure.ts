import { ConclaveError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/plugin/context.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import { mapStack } from "../code/stacks.js";
import type { Failure } from "../frames.js";
import type { Ending } from "../runners/wire.js";
import type { Confinement } from "../sandbox/confinement.js";
import { FILE_HINT, fileHints, MAYBE } from "../sandbox/hints.js";
import { variableHints } from "../sandbox/variables.js";
import { explainDenial } from "./denial.js";
import { denialBehind } from "./system-errors.js";

/** Where a failure happened. Only a sandboxed process has a `confinement`. */
export type Site = { placement: Placement; confinement?: Confinement };

/** Node's own message for a refusal, which names no path. */
const NODE_REFUSED = "Access to this API has been restricted";
const MAX_SEARCHED = 8192;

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
 * with the YAML that would lift it. If the plugin caught the denial, its own error stands and the YAML follows as a hint.
 */
export function fromFailure(failure: Failure, site: Site, log: Log, origins: Error[] = []): ConclaveError {
  const origin = origins.length > 1 ? new AggregateError(origins) : origins[0];
  const { placement, confinement } = site;
  const { code, systemError, wasCaught } = failure;
  const denial =
    failure.denial ?? (systemError && confinement && denialBehind(systemError, placement.dir, confinement));
  const explained = denial && explainDenial(denial, placement, confinement);
  if (explained && !wasCaught) {
    const { message, ...fields } = explained;
    log.warn({ code: "PERMISSION_DENIED", ...fields }, message);
    return new ConclaveError("PERMISSION_DENIED", message, { cause: origin });
  }
  // An error that came from another plugin is about that plugin's grants.
  const guesses = origin ? [] : guessesAt(failure, site);
  const message = [failure.message, ...(explained ? [MAYBE + explained.message] : guesses)].join("\n");
  // QuickJS cannot map its own stacks.
  const stack = failure.stack && mapStack(failure.stack);
  return new ConclaveError(code, message, { ...failure, cause: stack ? { stack, cause: origin } : origin });
}

/** Hints for an error that holds no refusal, but whose text suggests one. */
function guessesAt(failure: Failure, { placement, confinement }: Site): string[] {
  const { code, systemError } = failure;
  const message = failure.message.slice(0, MAX_SEARCHED);
  const { isolation, permissions } = placement;
  if (code !== "PLUGIN_FAILED" || isolation !== "process") return [];
  if (confinement && message.includes(NODE_REFUSED)) return [FILE_HINT];
  // An addon opens files without asking Node. Node's own ENOENT, below a granted path, is no refusal.
  const mayBeSystem = confinement && permissions.addons && (!systemError || systemError.code === "EPERM");
  return [...(mayBeSystem ? fileHints(message, confinement) : []), ...variableHints(message, permissions.env)];
}
