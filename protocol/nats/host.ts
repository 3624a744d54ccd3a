import type { Run, StepRecorder } from "../call.js";
import type { Request } from "../message.js";

export type JournalMode = NonNullable<Request["journal"]>;

/** What the transport must ask of the orchestrator. */
export interface TransportHost {
  /** A plugin's settings, as the config has them. */
  entry(name: string): { group?: string; idempotent: boolean; timeout?: number } | undefined;
  /** How many more calls a plugin that is served here could start at once. */
  room(name: string): number;
  /** How the far side is to record a run's calls, if at all. */
  journalMode(run: Run): JournalMode | undefined;
  journal(runId: string, mode: JournalMode): StepRecorder | undefined;
  isClosing(): boolean;
}
