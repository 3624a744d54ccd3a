import type { JsonObject } from "../../protocol/json.js";
import type { Budget, Chunk, Utterance } from "../../protocol/plugin/context.js";
import type { Question } from "../../protocol/plugin/waits.js";
import type { Signal } from "../../protocol/util/signals.js";

export interface RunOptions {
  /** By default, the config's `entry`. */
  agent?: string | undefined;
  /** Runs that share one see its history, and take turns. */
  conversation?: string | undefined;
  user?: string | undefined;
  /** What is known to be true of the user, such as their token's claims. Plugins read it as `ctx.claims`. */
  claims?: JsonObject | undefined;
  /** Earlier messages, used in place of the stored conversation. */
  history?: Utterance[] | undefined;
  /** Whether the user has been shown a pending question. If not, it is asked again, and the input is not its answer. */
  hasSeen?: ((question: Question) => boolean) | undefined;
  signal?: AbortSignal | undefined;
  /** When runs are recorded, an id that has run before gives that run's Result, or continues it. */
  runId?: string | undefined;
  /** Milliseconds. */
  timeout?: number | undefined;
  budget?: Budget | undefined;
  /** Overrides the config's `record` for this run. */
  record?: boolean | undefined;
  /** A W3C `traceparent` for the run's spans to continue. */
  traceparent?: string | undefined;
  onChunk?: ((chunk: Chunk) => void | Promise<void>) | undefined;
}

export type StartOptions = Omit<RunOptions, "signal"> & { signal?: Signal };

/** What bounds a run that `supervise` has taken on. */
export interface Supervision {
  signal: Signal;
  /** Milliseconds since the epoch, or Infinity. */
  deadline: number;
  /** To be called when the first call is made, which from then on enforces both. */
  onLaunch(): void;
}

/** `desk` takes the message in place of `agent`, while people have the conversation. */
export type LaunchOptions = Omit<RunOptions, "signal"> &
  Partial<Supervision> & { desk?: string; isHistoryMasked?: boolean };

export interface ResumeOptions extends Pick<StartOptions, "signal" | "timeout" | "onChunk" | "traceparent"> {
  /** Goes on even though the config or the code has changed. */
  force?: boolean;
}
