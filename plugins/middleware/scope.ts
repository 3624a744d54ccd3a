import { z } from "zod";
import type { Context } from "../../protocol/plugin/context.js";

/** Who shares a piece of a middleware's state. It is never shared between two targets. */
export const Scope = z.enum(["conversation", "user", "everyone"]);

/** Calls with the same key share their state. */
export function scopeKey({ target, user, conversation }: Context, scope: z.infer<typeof Scope>): string {
  return JSON.stringify([target, scope !== "everyone" && user, scope === "conversation" && conversation]);
}
