import type { Conclave } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import { type ApiOptions, createApi } from "./api.js";
import type { RouteAccess } from "./identity/access.js";
import { entranceAt } from "./identity/authenticator.js";
import { listen } from "./listen.js";

export { createHandler, type Handler, type HandlerOptions, type Identity } from "./handler.js";

export interface ServeOptions extends ApiOptions {
  /** By default, 127.0.0.1. Beyond loopback, the server needs a `token` or the config's `auth`. */
  host?: string;
  /** By default, 3000. With 0, any free port. */
  port?: number;
}

export interface Server {
  url: string;
  /** Every route, with the least role that may use it. */
  routes: RouteAccess[];
  /** Refuses new runs, lets those under way finish within the config's `drain`, then closes the app and the server. */
  close(): Promise<void>;
}

/** Puts an app behind HTTP. */
export async function serve(app: Conclave, options: ServeOptions = {}): Promise<Server> {
  const { host = "127.0.0.1", port = 3000, token } = options;
  if (app.auth && !(app.auth.secret ?? app.auth.jwks)) {
    throw new ConclaveError("INVALID_CONFIG", "auth needs a secret or jwks, with which to verify tokens");
  }
  const { http, gateway, routes } = createApi(app, options, entranceAt(host, app, token));
  const { url, stop } = await listen(http, host, port);
  if (app.records) app.runs.startWaking();
  return {
    url,
    routes,
    async close() {
      // The server listens until the runs have ended, so that probes get an answer and a run can still be cancelled.
      await gateway.drain();
      await stop();
    },
  };
}
