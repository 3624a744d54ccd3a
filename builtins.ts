import { debates } from "./agents/debate/index.js";
import { desks } from "./agents/human/index.js";
import { modelAgents } from "./agents/loop/index.js";
import { pipelines } from "./agents/pipeline/index.js";
import { routing } from "./agents/router/index.js";
import type { Builtins } from "./orchestrator/conclave.js";
import { remoteAgents } from "./plugins/a2a/index.js";
import { embeddings } from "./plugins/embeddings/index.js";
import { knowledge } from "./plugins/knowledge/index.js";
import { memories } from "./plugins/memory/index.js";
import { middleware } from "./plugins/middleware/index.js";
import { models } from "./plugins/models/index.js";
import { fromLanguageModel, isLanguageModel } from "./plugins/models/language-model.js";
import { natsStores } from "./plugins/nats/index.js";
import { reporting } from "./plugins/report/index.js";
import { scorers } from "./plugins/scorers/index.js";
import { stores } from "./plugins/stores/index.js";
import { startTracing } from "./plugins/telemetry/index.js";
import { tools } from "./plugins/tools/index.js";
import type { Catalog } from "./protocol/plugin/plugin.js";

export const catalog = {
  ...{ ...routing, ...pipelines, ...debates, ...modelAgents, ...desks, ...remoteAgents },
  ...{
    ...models,
    ...embeddings,
    ...knowledge,
    ...memories,
    ...stores,
    ...natsStores,
    ...tools,
    ...middleware,
    ...reporting,
    ...scorers,
  },
} satisfies Catalog;

/** All that the orchestrator is handed, since it knows no plugin of its own. */
export const builtins: Builtins = {
  catalog,
  modes: ["router", "pipeline", "debate"],
  modelAgent: "agent",
  mcpClient: "mcp",
  stores: { volatile: "memory", lasting: "sqlite", clustered: "nats" },
  adapt: (object) => (isLanguageModel(object) ? fromLanguageModel(object) : undefined),
  instrument: startTracing,
};
