import { type Endpoint, endpoint } from "./endpoint.js";
import type { Gateway } from "./gateway.js";
import * as schemas from "./schemas.js";

const FAILING_AFTER = 3;

/** A plugin that has started is active, however its calls end, which says too little to whoever watches it. */
function stateOf({ state, retryAt, failuresInARow }: Pick<schemas.Plugin, "state" | "retryAt" | "failuresInARow">) {
  const isFailing = retryAt !== undefined || failuresInARow >= FAILING_AFTER;
  return isFailing && (state === "active" || state === "remote") ? "failing" : state;
}

/** The endpoints that describe the deployment. */
export function statusEndpoints(gateway: Gateway): Endpoint[] {
  const { app } = gateway;
  return [
    endpoint({
      method: "GET",
      url: "/v1/me",
      role: "customer",
      name: "getCaller",
      summary: "Who the server takes the caller to be",
      response: schemas.Me,
      handle: async ({ caller }) => caller,
    }),
    endpoint({
      method: "GET",
      url: "/v1/agents",
      role: "customer",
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
      role: "staff",
      name: "listPlugins",
      summary: "List every plugin, with its placement, grants and health",
      response: schemas.Plugins,
      async handle() {
        const exposed = new Set(gateway.agents());
        const plugins = app
          .plugins()
          .map((plugin) => ({ ...plugin, state: stateOf(plugin), expose: exposed.has(plugin.name) }));
        return { entry: app.entry, plugins };
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/workers",
      role: "staff",
      name: "listWorkers",
      summary: "List the workers on NATS",
      response: schemas.Workers,
      async handle() {
        const all = (await app.cluster?.workers()) ?? [];
        return { workers: all.map((worker) => ({ ...worker, plugins: worker.plugins.map(({ name }) => name) })) };
      },
    }),
  ];
}
