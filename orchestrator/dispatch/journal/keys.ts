import { hash } from "node:crypto";

/** The key of a recorded run's first call. */
export const ROOT_KEY = "run";

export function digest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 16);
}

/** The hash of a call's callee and input, which its key ends with. */
export function requestIn(key: string): string {
  return key.slice(key.lastIndexOf("/") + 1).replace(/\.\d+$/, "");
}

/** The key of the call that made this one. Empty for the first call of a run. */
export function parentKey(key: string): string {
  return key.slice(0, Math.max(0, key.lastIndexOf("/")));
}
