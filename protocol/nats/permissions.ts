import { errors } from "@nats-io/transport-node";
import { ConclaveError } from "../errors.js";

/** The error to give if the server has refused a subject. The NATS client may have wrapped that refusal. */
export function permissionError(error: unknown): ConclaveError | undefined {
  if (!(error instanceof Error)) return undefined;
  if (!(error instanceof errors.PermissionViolationError)) return permissionError(error.cause);
  const action = error.operation === "publish" ? "publish" : "subscribe";
  const message = `the NATS user may not ${action} to "${error.subject}"; docs/nats.md lists the subjects to allow`;
  return new ConclaveError("PERMISSION_DENIED", message, { cause: error });
}
