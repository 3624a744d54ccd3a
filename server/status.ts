import { setTimeout as sleep } from "node:timers/promises";
import { ConclaveError } from "../protocol/errors.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import type { Gateway } from "./gateway.js";
import * as schemas from "./schemas.js";

const PROBE_TIMEOUT = 2000;
const OK = { status: "ok" } as const;

/** The endpoints that describe the deployment and report its health. */
export function statusEndpoints(gateway: Gateway): Endpoint[] {
  const { app } = gateway;
  return [
    endpoint({
      method: "GET",
      url: "/v1/agents",
      name: "listAgents",
      summary: "List the agents that clients may call, the entry first",
      response: schemas.Agents,
      async handle() {
        const all = await gateway.describeAll();
        return { agents: all.map(({ name, description, input, output }) => ({ name, description, input, output })) };
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/plugins",
      name: "listPlugins",
      summary: "List every plugin, with its placement, grants and health",
      response: schemas.Plugins,
      async handle() {
        const exposed = new Set(gateway.agents());
        const plugins = app.plugins().map((plugin) => ({ ...plugin, expose: exposed.has(plugin.name) }));
        return { entry: app.entry, plugins };
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/workers",
      name: "listWorkers",
      summary: "List the workers on NATS",
      response: schemas.Workers,
      async handle() {
        const all = (await app.cluster?.workers()) ?? [];
        return { workers: all.map((worker) => ({ ...worker, plugins: worker.plugins.map(({ name }) => name) })) };
      },
    }),
    endpoint({
      method: "GET",
      url: "/healthz",
      name: "getHealth",
      summary: "Whether the process answers",
      response: schemas.Health,
      isPublic: true,
      handle: async () => OK,
    }),
    endpoint({
      method: "GET",
      url: "/readyz",
      name: "getReadiness",
      summary: "Whether it can take runs",
      response: schemas.Health,
      isPublic: true,
      async handle() {
        if (gateway.isDraining) throw new ConclaveError("UNAVAILABLE", "the server is shutting down");
        if (app.cluster?.connected === false) throw new ConclaveError("UNAVAILABLE", "NATS is out of reach");
        await probe("the store", async () => (await app.store()).get(["health"], "probe"));
        // Describing a plugin retries its start. No run would do so, since a load balancer sends none to an unready
        // server.
        if (app.plugin(app.entry)?.state === "failed") await probe("the entry agent", () => app.describe(app.entry));
        return OK;
      },
    }),
  ];
}

/** The cause is left out, since this answer needs no token. */
async function probe(what: string, check: () => Promise<unknown>): Promise<void> {
  const passed = check().then(
    () => true,
    () => false,
  );
  if (await Promise.race([passed, sleep(PROBE_TIMEOUT, false, { ref: false })])) return;
  throw new ConclaveError("UNAVAILABLE", `${what} is not ready`);
}
