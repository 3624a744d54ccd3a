import { hash } from "node:crypto";
import type { FastifyInstance, FastifyReply, FastifyRequest, onSendHookHandler } from "fastify";
import { type ZodType, z } from "zod";
import { ConclaveError } from "../protocol/errors.js";
import { MAX_NESTING } from "../protocol/json.js";
import { checkSettings, formatProblem } from "../protocol/settings/problems.js";
import type { Caller, Role } from "./identity/caller.js";

/** How many of a body's values are searched for faults to name. */
const MAX_EXPLAINED_VALUES = 10_000;

export interface CheckedRequest<Body = unknown, Query = unknown> {
  body: Body;
  query: Query;
  /** The `:id` of the path. */
  id: string;
  caller: Caller;
  request: FastifyRequest;
  reply: FastifyReply;
}

/** One HTTP endpoint. The same schemas check requests, type the handler and make the OpenAPI document. */
export interface Endpoint<Body = unknown, Query = unknown, Response extends ZodType = ZodType> {
  method: "GET" | "POST" | "DELETE";
  url: string;
  /** The least role that may use it. One that allows customers must keep them to what is their own. */
  role: Role;
  name: string;
  summary: string;
  body?: ZodType<Body>;
  query?: ZodType<Query>;
  /** Request headers, each with what it is for. */
  headers?: Record<string, string>;
  /** Without a response schema, the answer is plain text. */
  response?: Response;
  /** The body of a 202. */
  accepted?: ZodType;
  /** Describes what the endpoint sends when asked for server-sent events. */
  events?: string;
  /** Returns the response body, or `reply` if the handler has sent the response itself. */
  handle(checked: CheckedRequest<Body, Query>): Promise<z.output<NoInfer<Response>> | FastifyReply>;
}

export function endpoint<Body, Query, Response extends ZodType>(definition: Endpoint<Body, Query, Response>): Endpoint {
  return definition;
}

export function mount(http: FastifyInstance, { method, url, body, query, role, handle }: Endpoint): void {
  http.route<{ Params: { id: string } }>({
    method,
    url,
    config: { role },
    onSend: method === "GET" ? unlessUnchanged : undefined,
    handler: async (request, reply) =>
      handle({
        body: body && check(body, request.body ?? {}),
        query: query && check(query, request.query),
        id: request.params.id,
        caller: request.caller,
        request,
        reply,
      }),
  });
}

/** A client that polls sends back the `ETag` of its last answer, and gets no body while that has not changed. */
const unlessUnchanged: onSendHookHandler = (request, reply, payload, done) => {
  if (reply.statusCode !== 200 || typeof payload !== "string") return done();
  const tag = `"${hash("sha256", payload, "base64url")}"`;
  reply.header("etag", tag);
  // A proxy that compresses the answer marks its tag as weak.
  if (!header(request, "if-none-match")?.includes(tag)) return done();
  reply.code(304);
  done(null, null);
};

export function check<T>(schema: ZodType<T>, value: unknown): T {
  // `validate` stops at the first fault. To list all the faults of a large body would take far more memory than the body.
  if (z.validate(schema, value)) return schema.parse(value);
  const problems = checkSettings(schema, firstValues(value)).problems.slice(0, 10).map(formatProblem);
  const message =
    problems.join("; ") || `the body has a fault after its first ${MAX_EXPLAINED_VALUES} values; see /openapi.json`;
  throw new ConclaveError("INVALID_INPUT", message);
}

/** Copies the first values of a body. A body of ordinary size is copied whole. */
function firstValues(body: unknown): unknown {
  let room = MAX_EXPLAINED_VALUES;
  const copy = (value: unknown, depth: number): unknown => {
    room--;
    if (typeof value !== "object" || value === null || depth > MAX_NESTING) return value;
    const entries: [string, unknown][] = [];
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      // An object keeps enough keys for its required ones not to be reported as missing.
      if (room <= 0 && (Array.isArray(value) || entries.length >= 20)) break;
      entries.push([String(key), copy(Reflect.get(value, key), depth + 1)]);
    }
    return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
  };
  return copy(body, 0);
}

export function header({ headers }: FastifyRequest, name: string): string | undefined {
  return headers[name]?.toString();
}
