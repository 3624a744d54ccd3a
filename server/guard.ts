import { isIPv4 } from "node:net";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { ConclaveError } from "../protocol/errors.js";
import { HttpError } from "./errors.js";

export interface GuardOptions {
  /** On loopback: further names that the Host header may hold, as behind a reverse proxy. */
  allowHosts?: string[];
  /** The origins of other web pages that may use the API. */
  allowOrigins?: string[];
}

const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
};

/** Refuses requests from web pages that the operator has not allowed. `host` is absent if another server listens. */
export function guard(http: FastifyInstance, host: string | undefined, options: GuardOptions): void {
  const { allowHosts = [], allowOrigins = [] } = options;
  const isLocal = host !== undefined && isLoopback(host);
  const hosts = new Set(
    allowHosts.map((name) => parse(`http://${name}`, "a host name, such as ai.example.com").hostname),
  );
  const origins = new Set(allowOrigins.map((url) => parse(url, "an origin, such as https://example.com").origin));

  http.addHook("onRequest", (request, reply, done) => {
    reply.headers(HEADERS);
    // A page can point its own name at 127.0.0.1 and so become same-origin. Beyond loopback, credentials stop it.
    const name = request.hostname.toLowerCase();
    if (isLocal && !isLoopback(name) && !hosts.has(name)) throw denied(`the host "${name}"`, "--allow-host");

    const { origin } = request.headers;
    const isPublic = request.routeOptions.config.role === "public";
    if (origin !== undefined && origins.has(origin)) {
      allowOrigin(request, reply);
      if (request.method === "OPTIONS") return void reply.code(204).send();
    } else if (isForeign(request) && !(isPublic && request.headers["sec-fetch-mode"] === "navigate")) {
      throw denied(origin ? `the origin "${origin}"` : "a page from another origin", "--allow-origin");
    }
    done();
  });
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || host === "[::1]" || (isIPv4(host) && host.startsWith("127."));
}

/** A browser sends no Origin for an image, a script or a link, but it does say where the request came from. */
function isForeign({ headers: { origin, host, "sec-fetch-site": site } }: FastifyRequest): boolean {
  if (site !== undefined && site !== "same-origin" && site !== "none") return true;
  return origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`;
}

function allowOrigin({ headers }: FastifyRequest, reply: FastifyReply): void {
  reply.headers({
    "access-control-allow-origin": headers.origin,
    "access-control-allow-methods": "GET, POST, DELETE",
    "access-control-allow-headers": headers["access-control-request-headers"] ?? "",
    "access-control-expose-headers": "location, mcp-session-id, retry-after, x-run-id, x-should-retry",
    "access-control-max-age": "600",
    vary: "origin",
  });
}

function parse(text: string, expected: string): URL {
  if (/^https?:\/\/[^/*]+\/?$/.test(text) && URL.canParse(text)) return new URL(text);
  throw new ConclaveError("INVALID_CONFIG", `"${text.replace(/^http:\/\//, "")}" is not ${expected}`);
}

function denied(what: string, option: string): HttpError {
  return new HttpError(403, "PERMISSION_DENIED", `${what} may not use this server; see ${option}`);
}
