import { ConclaveError } from "../protocol/errors.js";
import type { Version } from "./version.js";

/** The denial, which it also logs, if the plugin may not drive `to`. */
function denial(version: Version, to: string, run: string, alias?: string): ConclaveError | undefined {
  const { name, permissions, at } = version.entry;
  const names = [to, alias ?? to, version.ownerOf(to) ?? to];
  if (!permissions || to === name || version.callable.some((grant) => names.some((each) => grant.test(each))))
    return undefined;
  const grant = `permissions: { call: [${JSON.stringify(to)}] }`;
  const message = `"${name}" may not call "${to}"; to allow it, add to ${at.join(".")}: ${grant}`;
  version.log.warn({ run: run || undefined, code: "PERMISSION_DENIED", resource: to, grant }, message);
  return new ConclaveError("PERMISSION_DENIED", message);
}

export function mayCall(version: Version, to: string, run: string): boolean {
  return denial(version, to, run) === undefined;
}

/** `alias` is the name of the service, when the call is for one: a grant may name either it or its provider. */
export function requireCall(version: Version, to: string, run: string, alias?: string): void {
  const error = denial(version, to, run, alias);
  if (error) throw error;
}
