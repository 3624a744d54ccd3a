import type { FastifyInstance } from "fastify";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import type { Conclave } from "../index.js";
import { routeOf } from "../orchestrator/runs/route.js";
import type { Call } from "../protocol/call/call.js";
import { type Endpoint, endpoint } from "./endpoint.js";

/** Seconds, from an inline call to a long answer from a model. */
const BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

type Amounts = { inputTokens: number; outputTokens: number; cost: number };

/** Every label is a name from the config or from the code, so no client can make the series grow. */
export function metricsEndpoint(http: FastifyInstance, app: Conclave, activeRuns?: () => number): Endpoint {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const metric = (name: string, help: string, ...labelNames: string[]) => ({
    ...{ name: `conclave_${name}`, help, labelNames },
    registers: [registry],
  });

  const runs = new Counter(metric("runs_total", "Runs that ended in this process", "agent", "code"));
  const routes = new Counter(metric("routes_total", "Runs that a router gave to an agent", "agent", "route", "by"));
  const calls = new Counter(metric("calls_total", "Calls that ended", "plugin", "code"));
  const seconds = new Histogram({ ...metric("call_seconds", "From sending to answer", "plugin"), buckets: BUCKETS });
  const tokens = new Counter(metric("tokens_total", "Tokens, under the plugin that used them", "plugin", "type"));
  const cost = new Counter(metric("cost_total", "Cost, in the unit of the models' prices", "plugin"));
  const requests = new Counter(metric("http_requests_total", "HTTP requests", "method", "route", "status"));
  const active = activeRuns && new Gauge(metric("runs_active", "Runs that count towards --max-runs"));
  const running = new Gauge(metric("calls_running", "Calls that are running", "plugin"));
  const waiting = new Gauge(metric("calls_waiting", "Calls in a plugin's queue", "plugin"));
  const failed = new Gauge(metric("plugin_failed", "1 if the plugin could not start", "plugin"));

  // A call's usage includes its callees', which must not be counted again.
  const counted = new WeakMap<Call, Amounts>();
  const countUsage = (call: Call, spent: Amounts) => {
    const below = counted.get(call);
    const own = (key: keyof Amounts) => Math.max(0, spent[key] - (below?.[key] ?? 0));
    const plugin = call.to;
    // What a resumed run reads from its journal was counted when it ran.
    if (call.runningAt) {
      if (own("inputTokens")) tokens.inc({ plugin, type: "input" }, own("inputTokens"));
      if (own("outputTokens")) tokens.inc({ plugin, type: "output" }, own("outputTokens"));
      if (own("cost") > 1e-12) cost.inc({ plugin }, own("cost"));
    }
    let { parent } = call;
    while (parent?.request.layer) parent = parent.parent;
    if (!parent) return;
    const sum = counted.get(parent) ?? { inputTokens: 0, outputTokens: 0, cost: 0 };
    for (const key of ["inputTokens", "outputTokens", "cost"] as const) sum[key] += spent[key];
    counted.set(parent, sum);
  };
  // Any plugin can set details that look like a router's, so only the names of plugins become labels.
  const known = new Set<string>();
  const countRoute = (call: Call) => {
    const { agent: route, by = "" } = routeOf({ result: call }) ?? {};
    if (!route || !/^[a-z]{1,16}$/.test(by)) return;
    if (!known.has(route) && app.plugin(route)) known.add(route);
    if (known.has(route)) routes.inc({ agent: call.to, route, by });
  };
  const countCall = (call: Call) => {
    const { to: plugin, error, spent, request, clock, endedAt = clock.startedAt } = call;
    const code = error?.code ?? "OK";
    calls.inc({ plugin, code });
    seconds.observe({ plugin }, (endedAt - clock.startedAt) / 1000);
    if (call.from === "" && !request.operation && !request.upstream) {
      runs.inc({ agent: plugin, code });
      if (code !== "PAUSED") countRoute(call);
    }
    if (spent) countUsage(call, spent);
  };
  app.observe((call) => call.onSettle(countCall));
  http.addHook("onResponse", ({ method, routeOptions }, { statusCode }, done) => {
    requests.inc({ method, route: routeOptions.url ?? "", status: statusCode });
    done();
  });

  return endpoint({
    method: "GET",
    url: "/metrics",
    role: "operator",
    name: "getMetrics",
    summary: "Metrics for Prometheus",
    async handle({ reply }) {
      if (activeRuns) active?.set(activeRuns());
      for (const gauge of [running, waiting, failed]) gauge.reset();
      for (const { name: plugin, stats, state } of app.plugins()) {
        running.set({ plugin }, stats.running);
        waiting.set({ plugin }, stats.waiting);
        failed.set({ plugin }, Number(state === "failed"));
      }
      return reply.type(registry.contentType).send(await registry.metrics());
    },
  });
}
