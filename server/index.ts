import type { AddressInfo, Socket } from "node:net";
import { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest, fastify } from "fastify";
import type { Conclave } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import { mountConsole } from "./assets.js";
import { acceptJson } from "./bodies.js";
import { mount } from "./endpoint.js";
import { fail, HttpError, statusOf } from "./errors.js";
import { Gateway, type GatewayOptions } from "./gateway.js";
import { type GuardOptions, guard } from "./guard.js";
import { mountMcp } from "./mcp-route.js";
import { metricsEndpoint } from "./metrics.js";
import { openAiEndpoints } from "./openai.js";
import { openApi } from "./openapi.js";
import { runEndpoints } from "./runs.js";
import { statusEndpoints } from "./status.js";

export interface ServeOptions extends GuardOptions, GatewayOptions {
  /** By default, 127.0.0.1. */
  host?: string;
  /** By default, 3000. With 0, any free port. */
  port?: number;
  /** The largest request body, in bytes. By default, 16 MB. */
  maxBody?: number;
}

export interface Server {
  url: string;
  /** Refuses new runs, lets those under way finish within the config's `drain`, then closes the app and the server. */
  close(): Promise<void>;
}

/** How long a client gets to send its request, and to take its last answer when the server closes. */
const REQUEST_TIMEOUT = 120_000;
const LINGER = 2000;

/** Puts an app behind HTTP. */
export async function serve(app: Conclave, options: ServeOptions = {}): Promise<Server> {
  const { host = "127.0.0.1", port = 3000, maxBody = 16 * 2 ** 20 } = options;
  const gateway = new Gateway(app, options);
  const http = createHttp(app, maxBody);
  guard(http, host, options);

  const endpoints = [
    ...runEndpoints(gateway),
    ...openAiEndpoints(gateway),
    ...statusEndpoints(gateway),
    metricsEndpoint(http, gateway),
  ];
  for (const endpoint of endpoints) mount(http, endpoint);
  http.get("/openapi.json", async () => openApi(endpoints, Boolean(options.token)));
  mountMcp(http, gateway);
  mountConsole(http);

  const sockets = new Set<Socket>();
  http.server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));

  // The default backlog of 511 would make part of a burst of clients wait a second for a second try.
  await http.listen({ host, port, backlog: 4096 });
  if (app.records) app.runs.startWaking();
  const address = http.server.address() as AddressInfo;
  return {
    url: `http://${host.includes(":") ? `[${host}]` : host}:${address.port}`,
    async close() {
      // The server listens until the runs have ended, so that probes get an answer and a run can still be cancelled.
      await gateway.drain();
      // Browsers open connections ahead of need, and Node does not count one that was never used as idle.
      for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
      const cutOff = setTimeout(() => http.server.closeAllConnections(), LINGER);
      await http.close();
      clearTimeout(cutOff);
    },
  };
}

/** A server that takes JSON alone, and gives every error as `{ error: { code, message } }`. */
function createHttp(app: Conclave, maxBody: number): FastifyInstance {
  const explain = ({ statusCode = 500, message }: FastifyError): ConclaveError => {
    if (statusCode === 415)
      return new HttpError(415, "INVALID_INPUT", "send the body as Content-Type: application/json");
    if (statusCode < 500) return new HttpError(statusCode, "INVALID_INPUT", message);
    return new HttpError(500, "UNAVAILABLE", "the server failed; its log says why");
  };
  const answer = (thrown: FastifyError, { method, routeOptions, headers }: FastifyRequest, reply: FastifyReply) => {
    const error = thrown instanceof ConclaveError ? thrown : explain(thrown);
    const status = error instanceof HttpError ? error.statusCode : statusOf(error);
    if (status === 500) app.log.error({ err: thrown }, `${method} ${routeOptions.url} failed`);
    // Closing on a client that is still sending would reset it before it has read why. The rest is discarded.
    if (Number(headers["content-length"]) <= maxBody) reply.removeHeader("connection");
    fail(reply, error, status).send({ error: error.toJSON() });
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
