import { ConclaveError } from "../../protocol/errors.js";

/** The same error, with its code and its advice on retrying, under another message. */
export function reword(cause: ConclaveError, message: string): ConclaveError {
  return new ConclaveError(cause.code, message, { ...cause.toJSON(), cause });
}
