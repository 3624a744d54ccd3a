import { builtins } from "./builtins.js";
import { Conclave, type ConclaveOptions } from "./orchestrator/conclave.js";
import type { ConfigObject, TypedConclave, TypedConfig } from "./typed-config.js";

export { Corrections, type CorrectOptions } from "./agents/router/corrections/library.js";
export * from "./evaluation/index.js";
export type { Cluster, WorkerInfo } from "./orchestrator/cluster/cluster.js";
export type { SubmitOptions, Submitted } from "./orchestrator/cluster/submitted.js";
export type { Conclave, ConclaveOptions } from "./orchestrator/conclave.js";
export type { ConversationSummary } from "./orchestrator/conversations/conversations.js";
export type {
  Handoff,
  HandoffPage,
  ListHandoffsOptions,
  StaffReplyOptions,
} from "./orchestrator/conversations/handoffs.js";
export type { ConversationId, ConversationMessage, NewMessage } from "./orchestrator/conversations/messages.js";
export type { Changes } from "./orchestrator/lifecycle/deploy.js";
export type { PluginStatus } from "./orchestrator/lifecycle/status.js";
export type { RunOptions } from "./orchestrator/runs/options.js";
export type { RunRecord, RunStatus } from "./orchestrator/runs/records.js";
export type { Route } from "./orchestrator/runs/route.js";
export type { RunFilter } from "./orchestrator/runs/run-filter.js";
export type { RunStream } from "./orchestrator/runs/stream.js";
export type { DayTotals } from "./orchestrator/runs/totals.js";
export type { TraceNode } from "./orchestrator/runs/trace.js";
export type { AnswerOptions, ApproveOptions } from "./orchestrator/runs/waits/decisions.js";
export type { ListWaitsOptions, WaitPage } from "./orchestrator/runs/waits/lists.js";
export type { ScheduleStatus } from "./orchestrator/schedules/schedules.js";
export type { KnowledgeReply } from "./plugins/knowledge/knowledge.js";
export { fromLanguageModel } from "./plugins/models/language-model.js";
export * from "./protocol/index.js";
export type { Correction } from "./protocol/plugin/corrections.js";
export { defineConfig, type TypedConclave, type TypedConfig } from "./typed-config.js";

/** Starts an orchestrator whose methods are typed by a config from `defineConfig`. */
export function createConclave<C>(config: TypedConfig<C>, options?: ConclaveOptions): Promise<TypedConclave<C>>;
/** Starts an orchestrator from a YAML file, or from the same shape as an object. A faulty config throws INVALID_CONFIG. */
export function createConclave(
  config?: string | URL | ConfigObject | object,
  options?: ConclaveOptions,
): Promise<Conclave>;
export function createConclave(config: string | object = "conclave.yaml", options = {}): Promise<Conclave> {
  return Conclave.create(config, options, builtins);
}
