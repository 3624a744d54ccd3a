import { ConclaveError } from "../errors.js";
import type { Json } from "../json.js";
import type { Context, Service, ServiceClient } from "./context.js";

/** What `ctx.service` gives: an object on which any method can be called. */
export function serviceClient<T>(send: (method: string, args: unknown[]) => Promise<unknown>): ServiceClient<T> {
  // JSON would turn an omitted argument into null, which skips the method's own default.
  const given = (args: unknown[]) => args.slice(0, args.findLastIndex((arg) => arg !== undefined) + 1);
  // It has no `then`, so that the client can be awaited or returned from an async function.
  const get = (_: object, method: string | symbol) =>
    typeof method === "string" && method !== "then" ? (...args: unknown[]) => send(method, given(args)) : undefined;
  return new Proxy({}, { get }) as ServiceClient<T>;
}

/** Runs one method of a service, beside its provider's code. */
export function invokeService(name: string, service: Service, method: string, args: Json[], ctx: Context): unknown {
  if (typeof service === "function") return service(method, args, ctx);
  const member = method in Object.prototype ? undefined : (service as Record<string, unknown>)[method];
  if (typeof member === "function") return member.apply(service, args);
  throw new ConclaveError("NOT_FOUND", `the service "${name}" has no method "${method}"`);
}
