import { hash } from "node:crypto";
import type { Context } from "../../protocol/plugin/context.js";

/**
 * A call's idempotency key as a program or a server gets it. The key itself holds the run's id, which may be a client's
 * own text, and which lets a customer into their chat.
 */
export function sharedKeyOf({ idempotencyKey }: Pick<Context, "idempotencyKey">): string {
  return hash("sha256", idempotencyKey, "hex");
}
