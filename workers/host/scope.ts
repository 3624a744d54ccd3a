import type { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { CallFields } from "../frames.js";

/** A guest could otherwise fill the host's memory with failures during one long call. */
const MAX_ERRORS = 10_000;

/** What a guest's operations act on: a call, or the plugin's own context. */
export interface Scope {
  ctx: Context;
  /** The error of an operation that the guest did not wait for. It fails the call. */
  fault?: ConclaveError;
  mayLog?: () => boolean;
  /** The latest errors that the guest was sent, by operation. A resume follows their identity, which JSON loses. */
  errors?: Map<number, Error>;
}

export function keepError(scope: Scope, operation: number, error: Error): void {
  scope.errors ??= new Map();
  const { errors } = scope;
  errors.set(operation, error);
  if (errors.size > MAX_ERRORS) errors.delete(errors.keys().next().value as number);
}

export function errorsOf({ errors }: Scope, operations: number[] = []): Error[] {
  return operations.flatMap((operation) => errors?.get(operation) ?? []);
}

export function fieldsOf(ctx: Context): CallFields {
  const { runId, conversation, user, history, idempotencyKey, deadline, target, tool } = ctx;
  return {
    runId,
    conversation,
    user,
    claims: ctx.claims,
    history,
    idempotencyKey,
    target,
    tool,
    caller: ctx.caller || undefined,
    deadline: deadline === Infinity ? undefined : deadline,
    streaming: ctx.streaming || undefined,
    replaying: ctx.replaying || undefined,
    resuming: ctx.resuming || undefined,
  };
}
