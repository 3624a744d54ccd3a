import { hash, timingSafeEqual } from "node:crypto";
import { isIPv4 } from "node:net";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { ConclaveError } from "../protocol/errors.js";
import { HttpError } from "./errors.js";

declare module "fastify" {
  interface FastifyContextConfig {
    /** A public route holds nothing private, so it needs no token. */
    isPublic?: boolean;
  }
}

export interface GuardOptions {
  /** Clients must send it as a bearer token. Required unless `host` is loopback. */
  token?: string;
  /** On loopback: further names that the Host header may hold, as behind a reverse proxy. */
  allowHosts?: string[];
  /** The origins of other web pages that may use the API. */
  allowOrigins?: string[];
}

const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
};

/** Refuses requests that lack the token, and requests from web pages that the operator has not allowed. */
export function guard(http: FastifyInstance, host: string, options: GuardOptions): void {
  const { token, allowHosts = [], allowOrigins = [] } = options;
  const isLocal = isLoopback(host);
  if (!isLocal && !token) {
    throw new ConclaveError("INVALID_CONFIG", `to listen on ${host}, beyond loopback, set a token in CONCLAVE_TOKEN`);
  }
  if (token && !/^[!-~]+$/.test(token)) {
    throw new ConclaveError("INVALID_CONFIG", "the token must be printable ASCII with no spaces, to fit in a header");
  }
  const expected = token ? digest(token) : undefined;
  const hosts = new Set(
    allowHosts.map((name) => parse(`http://${name}`, "a host name, such as ai.example.com").hostname),
  );
  const origins = new Set(allowOrigins.map((url) => parse(url, "an origin, such as https://example.com").origin));

  http.addHook("onRequest", async (request, reply) => {
    reply.headers(HEADERS);
    // A page can point its own name at 127.0.0.1 and so become same-origin. Beyond loopback, the token stops it.
    const name = request.hostname.toLowerCase();
    if (isLocal && !isLoopback(name) && !hosts.has(name)) throw denied(`the host "${name}"`, "--allow-host");

    const { origin, authorization = "" } = request.headers;
    const { isPublic } = request.routeOptions.config;
    if (origin !== undefined && origins.has(origin)) {
      allowOrigin(request, reply);
      if (request.method === "OPTIONS") return reply.code(204).send();
    } else if (isForeign(request) && !(isPublic && request.headers["sec-fetch-mode"] === "navigate")) {
      throw denied(origin ? `the origin "${origin}"` : "a page from another origin", "--allow-origin");
    }

    if (!expected || isPublic || timingSafeEqual(digest(authorization.replace(/^bearer +/i, "")), expected)) return;
    reply.header("www-authenticate", "Bearer");
    throw new HttpError(401, "PERMISSION_DENIED", "send the server's token as Authorization: Bearer <token>");
  });
}

function isLoopback(host: string): boolean {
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

/** Hashing gives equal lengths, so that the comparison takes the same time whatever was sent. */
function digest(text: string): Buffer {
  return hash("sha256", text, "buffer");
}

function denied(what: string, option: string): HttpError {
  return new HttpError(403, "PERMISSION_DENIED", `${what} may not use this server; see ${option}`);
}
