import { z } from "zod";
import type { Conclave } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import { copyJson, DEFAULT_MAX_PAYLOAD, type JsonObject } from "../protocol/json.js";
import { type ApiOptions, createApi } from "./api.js";
import { fetchFrom } from "./bridge.js";
import { Authenticator } from "./identity/authenticator.js";
import type { Caller } from "./identity/caller.js";
import { Id } from "./schemas.js";

/** Who the host application says that a request is from. */
export interface Identity {
  user: string;
  /** By default, `customer`. */
  role?: "customer" | "staff";
  /** Plugins read them as `ctx.claims`. */
  claims?: object;
}

export interface HandlerOptions<Extra = unknown> extends Omit<ApiOptions, "allowHosts"> {
  /** The path that the handler is mounted at, such as `/api/desk`. */
  basePath?: string;
  /**
   * Names the sender of a request, as from a session cookie. `extra` is the second argument of `fetch`. If it names
   * nobody, the request needs a bearer token.
   */
  identify?(request: Request, extra: Extra): Identity | null | undefined | Promise<Identity | null | undefined>;
}

export interface Handler<Extra = unknown> {
  fetch(request: Request, extra?: Extra): Promise<Response>;
  /** Refuses new runs, lets those under way finish within the config's `drain`, then closes the app. */
  close(): Promise<void>;
}

const Identity = z.object({
  user: Id,
  role: z.enum(["customer", "staff"]).default("customer"),
  claims: z.unknown().optional(),
});

/** The whole API as one web-standard `fetch` function, to mount in another server. */
export async function createHandler<Extra = unknown>(
  app: Conclave,
  options: HandlerOptions<Extra>,
): Promise<Handler<Extra>> {
  const { token, identify } = options;
  if (!identify && !token && !(app.auth?.secret ?? app.auth?.jwks)) {
    throw new ConclaveError("INVALID_CONFIG", "a handler needs identify, a token, or auth in the config");
  }
  const basePath = `/${options.basePath ?? ""}`.replace(/^\/+/, "/").replace(/\/$/, "");
  const authenticator = new Authenticator(app, token, true);
  const senders = new WeakMap<object, { request: Request; extra: Extra }>();

  const fromHost = async (socket: object): Promise<Caller | undefined> => {
    const { request, extra } = senders.get(socket) as { request: Request; extra: Extra };
    const identity = await identify?.(request, extra);
    if (!identity) return undefined;
    const { data, error } = Identity.safeParse(identity);
    if (error) throw new ConclaveError("INVALID_CONFIG", `identify gave a bad identity: ${z.prettifyError(error)}`);
    const claims = copyJson(data.claims ?? {}, "INVALID_CONFIG", DEFAULT_MAX_PAYLOAD) as JsonObject;
    return { ...data, claims };
  };
  const { http, gateway } = createApi(app, options, {
    ...{ basePath, isOpen: false },
    identify: async ({ raw, headers }) => (await fromHost(raw.socket)) ?? authenticator.identify(headers.authorization),
  });
  await http.ready();
  if (app.records) app.runs.startWaking();

  return {
    async fetch(request, extra) {
      const { pathname, search } = new URL(request.url);
      // Some hosts, such as Express, have taken the base off already.
      const path = `${pathname}/`.startsWith(`${basePath}/`) ? pathname.slice(basePath.length) || "/" : pathname;
      const onConnect = (socket: object) => senders.set(socket, { request, extra: extra as Extra });
      return fetchFrom(http.server, request, path + search, onConnect).catch((error) => {
        if (!(error instanceof ConclaveError)) throw error;
        app.log.error(error.message);
        return Response.json({ error }, { status: 500 });
      });
    },
    async close() {
      await gateway.drain();
      await http.close();
    },
  };
}
