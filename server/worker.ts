import type { Conclave } from "../index.js";
import { mount } from "./endpoint.js";
import { guard } from "./guard.js";
import { createHttp } from "./http.js";
import { controlAccess } from "./identity/access.js";
import { entranceAt } from "./identity/authenticator.js";
import { Limits } from "./identity/limits.js";
import { listen } from "./listen.js";
import { metricsEndpoint } from "./metrics.js";
import { probeEndpoints } from "./probes.js";

export type MonitoringOptions = { host: string; port: number; token?: string; groups?: string[] };

/** A worker's probes and metrics, and nothing else. `close` drains the app while the probes still answer. */
export async function serveMonitoring(app: Conclave, { host, port, token, groups = [] }: MonitoringOptions) {
  const http = createHttp(app);
  guard(http, host, {});
  controlAccess(http, entranceAt(host, app, token).identify, new Limits(app));
  const closing = new AbortController();
  const hosted = () => app.plugins().flatMap(({ name, group }) => (group && groups.includes(group) ? name : []));
  for (const endpoint of [...probeEndpoints(app, closing.signal, hosted), metricsEndpoint(http, app)])
    mount(http, endpoint);
  const { url, stop } = await listen(http, host, port);
  return {
    url,
    async close() {
      closing.abort();
      await app.close();
      await stop();
    },
  };
}
