import type { Handover, StepRecorder } from "../call/call.js";

/** What the transport must ask of the orchestrator. */
export interface TransportHost {
  /** A plugin's settings, as the config has them. */
  entry(name: string): { group?: string; idempotent?: boolean; timeout?: number } | undefined;
  /** How many more calls a plugin that is served here could start at once. */
  room(name: string): number;
  /** The journal for this process's part of a run. */
  journal(runId: string, handover: Handover): StepRecorder;
  isClosing(): boolean;
}
