import type { JsonObject } from "../json.js";
import type { Effect, Spend, Usage } from "../plugin/context.js";
import type { SeenRequest } from "../wire/message.js";
import type { Outcome } from "../wire/step.js";

/** Scratch space, by plugin and key. */
export type State = Record<string, JsonObject>;

/** What all the calls of one run share. */
export interface Run {
  readonly id: string;
  readonly conversation?: string;
  readonly user?: string;
  readonly claims?: JsonObject;
  /** The run goes over a finished one, so no event or span tells of it. */
  readonly isReplay?: boolean;
  /** The run is recorded apart from the app's own, as an evaluation's is, so staff must not hear of it. */
  isRehearsal?: boolean;
  /** A setup made the run during a reload, so its calls go to the versions that are about to take over. */
  readonly isStaging?: boolean;
  /** The version of the plugin that started the run, outside any call. */
  readonly startedBy?: object;
  /** On a worker whose sender may send the call again: tells it of finished calls, and resolves when it has them. */
  readonly report?: (outcomes: Outcome[]) => Promise<void>;
  state?: State;
  /** Collected in a conversation's run that is not recorded, for its later turns to be told of if it fails. */
  effects?: Effect[];
  /** Collected in a rehearsal: the requests that its plugins have made, here and on the workers that have answered. */
  requests?: SeenRequest[];
  /** Kept by the journal, which alone knows its type. */
  journal?: object;
}

/** The callers of a call that came from another process. */
export interface Upstream {
  readonly path: string[];
  /** The serial plugins among them, which wait for this call. */
  readonly holding: string[];
  /** When each of them started. */
  readonly startedAt: number[];
  /** What the run had used when this call was sent. */
  readonly usage: Usage | undefined;
  /** The sender says that somebody has approved this call. */
  readonly isApproved: boolean;
  onSpend(spend: Spend): void;
  /** Told when the callee's own timeout stops and starts again, as the sender keeps that clock too. */
  onWait(isWaiting: boolean): void;
}

/** Adds `state` to `into`, whose objects have no prototype so that any name can be a key. */
export function mergeState(into: State = Object.create(null), state: State): State {
  for (const [plugin, own] of Object.entries(state)) {
    into[plugin] = Object.assign(into[plugin] ?? Object.create(null), own);
  }
  return into;
}
