import { ConclaveError } from "../../protocol/errors.js";

/** Copies an error with a new message, keeping its code and its advice on retrying. */
export function reword(cause: ConclaveError, message: string): ConclaveError {
  return new ConclaveError(cause.code, message, { ...cause.toJSON(), cause });
}
