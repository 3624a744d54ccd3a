import { hash } from "node:crypto";
import type { JsonObject } from "../../protocol/json.js";
import { HttpError } from "../errors.js";

/** Each role may do all that those before it may. */
export const ROLES = ["public", "customer", "staff", "operator"] as const;
export type Role = (typeof ROLES)[number];

/** Who sent a request. Customers and staff have a verified `user`. The operator has none, and may name any. */
export type Caller = {
  readonly role: Role;
  readonly user?: string;
  readonly claims?: JsonObject;
  /** When the caller's token expires, in milliseconds since the epoch. */
  readonly expiresAt?: number;
};

export const ANONYMOUS: Caller = { role: "public" };
export const OPERATOR: Caller = { role: "operator" };

export const hasRole = (caller: Caller, least: Role): boolean => ROLES.indexOf(caller.role) >= ROLES.indexOf(least);

export function requireRole(caller: Caller, least: Role): void {
  if (!hasRole(caller, least)) throw forbidden(`only ${least === "staff" ? "staff" : "the operator"} may do this`);
}

export const forbidden = (why: string): HttpError => new HttpError(403, "PERMISSION_DENIED", why);

/** Whether the caller may see what belongs to this owner. */
export function mayRead(caller: Caller, owner: { user?: string }): boolean {
  return hasRole(caller, "staff") || (caller.user !== undefined && caller.user === owner.user);
}

/** The user whose data a request is about: a customer's own, whoever the request names. */
export function userInQuestion(caller: Caller, named: string | undefined): string | undefined {
  return hasRole(caller, "staff") ? named : (caller.user ?? "");
}

/** The name that a caller's decisions and messages carry. */
export const nameOf = ({ user }: Caller): string => user ?? "operator";

/** The id of the run that a caller's key names. A verified user's keys are their own, so no two users' can meet. */
export function runIdFor({ user }: Caller, key: string): string {
  return user === undefined ? key : hash("sha256", JSON.stringify([user, key])).slice(0, 32);
}
