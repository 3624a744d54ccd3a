import { debates } from "./agents/debate/index.js";
import { modelAgents } from "./agents/loop/index.js";
import { pipelines } from "./agents/pipeline/index.js";
import { routing } from "./agents/router/index.js";
import { type Builtins, Conclave, type ConclaveOptions } from "./orchestrator/conclave.js";
import { memories } from "./plugins/memory/index.js";
import { middleware } from "./plugins/middleware/index.js";
import { models } from "./plugins/models/index.js";
import { fromLanguageModel, isLanguageModel } from "./plugins/models/language-model.js";
import { natsStores } from "./plugins/nats/index.js";
import { reporting } from "./plugins/report/index.js";
import { stores } from "./plugins/stores/index.js";
import { startTracing } from "./plugins/telemetry/index.js";
import { tools } from "./plugins/tools/index.js";
import type { AnyPlugin } from "./protocol/plugin.js";

export type { Conclave, ConclaveOptions } from "./orchestrator/conclave.js";
export type { Changes } from "./orchestrator/deploy.js";
export type { Approval, RunRecord, RunStatus } from "./orchestrator/durable/records.js";
export type { TraceNode } from "./orchestrator/durable/trace.js";
export type { RunOptions } from "./orchestrator/runs.js";
export type { PluginStatus } from "./orchestrator/status.js";
export type { RunStream } from "./orchestrator/stream.js";
export { fromLanguageModel } from "./plugins/models/language-model.js";
export * from "./protocol/index.js";

const builtins: Builtins = {
  catalog: {
    ...{ ...routing, ...pipelines, ...debates, ...modelAgents },
    ...{ ...models, ...memories, ...stores, ...natsStores, ...tools, ...middleware, ...reporting },
  },
  adapt: (object) => (isLanguageModel(object) ? fromLanguageModel(object) : (object as AnyPlugin)),
  instrument: startTracing,
};

/** Starts an orchestrator from a YAML file, or from the same shape as an object. A faulty config throws INVALID_CONFIG. */
export function createConclave(
  config: string | object = "conclave.yaml",
  options: ConclaveOptions = {},
): Promise<Conclave> {
  return Conclave.create(config, options, builtins);
}
