import { Refusal } from "../api/client.js";
import type { Run } from "../api/types.js";

export const STATUSES = ["queued", "running", "paused", "interrupted", "done", "failed", "cancelled"];

export const isOpen = ({ status }: Run): boolean => !["done", "failed", "cancelled"].includes(status);

/** A run stays paused with nothing to wait for if it could not go on when its last wait ended. */
export function isResumable({ status, waits }: Run): boolean {
  if (status === "paused") return waits.every(({ decision }) => decision);
  return ["interrupted", "failed", "cancelled"].includes(status);
}

/** Going on with a run whose config or code has changed is a conflict, which `force` overrides. */
export const wantsForce = (error?: Error): boolean => error instanceof Refusal && error.code === "CONFLICT";

/** The server ends such a refusal with advice for the command line. Here, buttons take its place. */
export const refusalText = (error?: Error): string | undefined => error?.message.replace(/;[^;]*--force.*/, ".");
