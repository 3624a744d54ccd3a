import type { Call } from "../call/call.js";
import type { Handover } from "../wire/message.js";
import type { Outcome } from "../wire/step.js";

/** What the transport must ask of the orchestrator. */
export interface TransportHost {
  /** A plugin's settings, as the config has them. */
  entry(name: string): { group?: string; idempotent?: boolean; timeout?: number } | undefined;
  /** How many more calls a plugin that is served here could start at once. */
  room(name: string): number;
  /** The sender's journal tells the worker's what it must know of a call. */
  handover(call: Call): Handover | undefined;
  receive(call: Call, handover: Handover): void;
  /** The worker's journal tells the sender's what was done below a call. */
  progress(call: Call): Outcome[] | undefined;
  noteProgress(call: Call, progress: Outcome[], hasFailed: boolean): void;
  /** The same while the call is under way. The worker waits until this has resolved. */
  noteReport(call: Call, outcomes: Outcome[]): Promise<void> | undefined;
  isRecorded(call: Call): boolean;
  isClosing(): boolean;
}
