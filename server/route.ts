import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import type { ZodType, z } from "zod";
import { ConclaveError } from "../protocol/errors.js";
import { checkSettings, formatProblem } from "../protocol/problems.js";

export interface Exchange<Body = unknown, Query = unknown> {
  body: Body;
  query: Query;
  /** The `:id` of the path. */
  id: string;
  request: FastifyRequest;
  reply: FastifyReply;
}

/** One operation. The same schemas check requests, type the handler and make the OpenAPI document. */
export interface Route<Body = unknown, Query = unknown, Response extends ZodType = ZodType> {
  method: "GET" | "POST" | "DELETE";
  url: string;
  name: string;
  summary: string;
  body?: ZodType<Body>;
  query?: ZodType<Query>;
  /** Request headers, each with what it is for. */
  headers?: Record<string, string>;
  /** Without one, the answer is plain text. */
  response?: Response;
  /** The body of a 202. */
  accepted?: ZodType;
  /** What it sends when asked for server-sent events. */
  events?: string;
  isPublic?: boolean;
  /** Gives the body, or `reply` if it has answered by itself. */
  handle(exchange: Exchange<Body, Query>): Promise<z.output<NoInfer<Response>> | FastifyReply>;
}

export function route<Body, Query, Response extends ZodType>(definition: Route<Body, Query, Response>): Route {
  return definition;
}

export function mount(http: FastifyInstance, { method, url, body, query, isPublic, handle }: Route): void {
  http.route<{ Params: { id: string } }>({
    method,
    url,
    config: { isPublic },
    handler: async (request, reply) =>
      handle({
        body: body && check(body, request.body ?? {}),
        query: query && check(query, request.query),
        id: request.params.id,
        request,
        reply,
      }),
  });
}

export function check<T>(schema: ZodType<T>, value: unknown): T {
  // The friendlier check is slower, so it runs only to explain a refusal.
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const problems = checkSettings(schema, value).problems.slice(0, 10).map(formatProblem);
  throw new ConclaveError("INVALID_INPUT", problems.join("; "));
}

export function header({ headers }: FastifyRequest, name: string): string | undefined {
  return headers[name]?.toString();
}
