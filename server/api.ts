import type { FastifyInstance, FastifyRequest } from "fastify";
import type { Conclave } from "../index.js";
import { mountA2a } from "./a2a/routes.js";
import { mountConsole } from "./assets.js";
import { openAiEndpoints } from "./chat/completions.js";
import { responsesEndpoint } from "./chat/responses.js";
import { uiStreamEndpoint } from "./chat/ui-stream.js";
import { conversationEndpoints } from "./conversations.js";
import { correctionEndpoints } from "./corrections.js";
import { mount } from "./endpoint.js";
import { Gateway, type GatewayOptions } from "./gateway.js";
import { type GuardOptions, guard } from "./guard.js";
import { handoffEndpoints } from "./handoffs.js";
import { createHttp } from "./http.js";
import { controlAccess, type RouteAccess } from "./identity/access.js";
import type { Caller } from "./identity/caller.js";
import { mountMcp } from "./mcp-route.js";
import { metricsEndpoint } from "./metrics.js";
import { openApi } from "./openapi.js";
import { probeEndpoints } from "./probes.js";
import { runEndpoints } from "./runs.js";
import { scheduleEndpoints } from "./schedules.js";
import { statusEndpoints } from "./status.js";
import { waitEndpoints } from "./waits.js";

export interface ApiOptions extends GuardOptions, GatewayOptions {
  /** The operator's bearer token. */
  token?: string;
  /** The largest request body, in bytes. By default, 16 MB. */
  maxBody?: number;
}

/** How requests reach the API. */
export interface Entrance {
  /** The address that is listened on, unless another server does the listening. */
  host?: string;
  /** What comes before every path, in the URLs that clients use. */
  basePath?: string;
  identify(request: FastifyRequest): Promise<Caller>;
  /** No credentials are needed. */
  isOpen: boolean;
}

export type Api = { http: FastifyInstance; gateway: Gateway; routes: RouteAccess[] };

/** Every route of the API, behind its checks. */
export function createApi(app: Conclave, options: ApiOptions, entrance: Entrance): Api {
  const gateway = new Gateway(app, options);
  const http = createHttp(app, options.maxBody);
  guard(http, entrance.host, options);
  const routes = controlAccess(http, entrance.identify, gateway.limits);

  const endpoints = [
    ...runEndpoints(gateway, entrance.basePath),
    ...waitEndpoints(gateway),
    ...conversationEndpoints(gateway),
    ...handoffEndpoints(gateway),
    ...scheduleEndpoints(gateway),
    ...correctionEndpoints(app),
    ...openAiEndpoints(gateway),
    responsesEndpoint(gateway),
    uiStreamEndpoint(gateway),
    ...statusEndpoints(gateway),
    ...probeEndpoints(app, gateway.closing, () => [app.entry]),
    metricsEndpoint(http, app, () => gateway.running),
  ];
  for (const endpoint of endpoints) mount(http, endpoint);
  let document: object | undefined;
  http.get(
    "/openapi.json",
    { config: { role: "customer" } },
    async () => (document ??= openApi(endpoints, !entrance.isOpen, entrance.basePath)),
  );
  mountMcp(http, gateway);
  mountA2a(http, gateway, entrance);
  mountConsole(http);
  return { http, gateway, routes };
}
