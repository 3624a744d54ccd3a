import type { FastifyInstance, FastifyRequest } from "fastify";
import { ConclaveError } from "../../protocol/errors.js";
import { ANONYMOUS, type Caller, type Role, requireRole } from "./caller.js";
import type { Limits } from "./limits.js";

declare module "fastify" {
  interface FastifyContextConfig {
    /** The least role that may use the route. */
    role?: Role;
  }
  interface FastifyRequest {
    caller: Caller;
    /** Whether its credentials still name that caller. A stream with no end of its own asks before it sends more. */
    isStillSignedIn(): Promise<boolean>;
  }
}

/** Milliseconds for which a stream trusts its last check, since a host's `identify` may ask a database. */
const RECHECK = 1000;

export type RouteAccess = { method: string; url: string; role: Role };

/**
 * Gives each request its `caller`, and refuses it, before its body is read, unless the route allows that role. Returns
 * the list of routes, which grows as they are added. A route that names no role cannot be added.
 */
export function controlAccess(
  http: FastifyInstance,
  identify: (request: FastifyRequest) => Promise<Caller>,
  limits: Limits,
): RouteAccess[] {
  const routes: RouteAccess[] = [];
  http.addHook("onRoute", ({ method, url, config: { role } = {} }) => {
    if (!role) throw new ConclaveError("INVALID_CONFIG", `the route ${url} must name the role that may use it`);
    routes.push(...[method].flat().map((each) => ({ method: each, url, role })));
  });
  http.decorateRequest("caller", null as unknown as Caller);
  const checkedAt = new WeakMap<FastifyRequest, number>();
  http.decorateRequest("isStillSignedIn", async function (this: FastifyRequest) {
    const { user, role, expiresAt = Infinity } = this.caller;
    if (Date.now() >= expiresAt) return false;
    if (Date.now() < (checkedAt.get(this) ?? 0) + RECHECK) return true;
    const now = await identify(this).catch(() => ANONYMOUS);
    const isSame = now.user === user && now.role === role;
    if (isSame) checkedAt.set(this, Date.now());
    return isSame;
  });
  http.addHook("onRequest", async (request) => {
    // Only the answer that there is no such route has no role.
    const { role = "customer" } = request.routeOptions.config;
    request.caller = role === "public" ? ANONYMOUS : await identify(request);
    limits.countRequest(request.caller);
    requireRole(request.caller, role);
  });
  return routes;
}
