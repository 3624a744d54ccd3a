// What a plugin's author imports. It is small on purpose: a sandboxed plugin loads it at every start.

export { type ModelClientOptions, modelClientOptions } from "./adapter/model-client.js";
export { ConclaveError, type ErrorCode, type ErrorData, isInterruption, isRetryable } from "./errors.js";
export type { Json, JsonObject } from "./json.js";
export type * from "./plugin/context.js";
export type * from "./plugin/model.js";
export type { Content, FilePart, Multipart, Part, TextPart } from "./plugin/parts.js";
export { contentOf, filePart, isMultipart, textOf } from "./plugin/parts.js";
export { type AnyPlugin, type ConfigScope, definePlugin, type Plugin, type PluginFunction } from "./plugin/plugin.js";
export * from "./plugin/store.js";
export type {
  Approval,
  ApprovalOptions,
  Decision,
  PausedDetails,
  Pending,
  Period,
  Question,
  QuestionOptions,
  Timer,
  Wait,
} from "./plugin/waits.js";
