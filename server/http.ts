import { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest, fastify } from "fastify";
import type { Conclave } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import { acceptJson } from "./bodies.js";
import { fail, HttpError, statusOf } from "./errors.js";
import { ANONYMOUS } from "./identity/caller.js";
import { visibleRefusal } from "./identity/visible.js";

const DEFAULT_MAX_BODY = 16 * 2 ** 20;
/** How long a client gets to send its request. */
const REQUEST_TIMEOUT = 120_000;

/** A server that takes JSON alone, and gives every error as `{ error: { code, message } }`. */
export function createHttp(app: Conclave, maxBody = DEFAULT_MAX_BODY): FastifyInstance {
  const explain = ({ statusCode = 500, message }: FastifyError): ConclaveError => {
    if (statusCode === 415)
      return new HttpError(415, "INVALID_INPUT", "send the body as Content-Type: application/json");
    if (statusCode < 500) return new HttpError(statusCode, "INVALID_INPUT", message);
    return new HttpError(500, "UNAVAILABLE", "the server failed; its log says why");
  };
  const answer = (thrown: FastifyError, request: FastifyRequest, reply: FastifyReply) => {
    const { method, routeOptions, headers, caller } = request;
    const error = thrown instanceof ConclaveError ? thrown : explain(thrown);
    const status = error instanceof HttpError ? error.statusCode : statusOf(error);
    const shown = visibleRefusal(caller ?? ANONYMOUS, error);
    if (status === 401) reply.header("www-authenticate", "Bearer");
    if (status === 500 || error.cause) app.log.error({ err: thrown }, `${method} ${routeOptions.url} failed`);
    // Closing on a client that is still sending would reset it before it has read why. The rest is discarded.
    if (Number(headers["content-length"]) <= maxBody) reply.removeHeader("connection");
    fail(reply, error, status).send({ error: shown });
  };

  const http = fastify({
    requestTimeout: REQUEST_TIMEOUT,
    frameworkErrors: answer,
    routerOptions: { maxParamLength: 8192 },
  });
  http.setErrorHandler(answer);
  http.setNotFoundHandler(async ({ method, url }) => {
    throw new ConclaveError("NOT_FOUND", `there is no ${method} ${url}; /openapi.json lists what there is`);
  });
  acceptJson(http, maxBody);
  return http;
}
