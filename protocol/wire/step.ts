import type { ErrorData } from "../errors.js";
import type { Json, JsonObject } from "../json.js";
import type { Spend } from "../plugin/context.js";

/** One finished call, as the journal keeps it. */
export type Step = {
  /** One segment for each call from the start of the run, as `path` has one name. */
  key: string;
  path: string[];
  /** The stage, tool, event or service method that it was. */
  label?: string;
  /** The short name, when the call was for `<plugin>.<tool>`. */
  tool?: string;
  startedAt: number;
  duration: number;
  input: Json;
  /** Of an effect's input before it was masked, so that a repeat of the effect is still recognised. */
  inputDigest?: string;
  /** Of the input that the caller asked for, if an approver put `input` in its place. */
  askedDigest?: string;
  output?: Json;
  error?: ErrorData;
  /** A retry or a resume makes this call again, since its caller did not handle the failure or refused the answer. */
  isOpen?: true;
  /** The callee is not idempotent, and the call finished, may have acted before it failed, or was rejected by a person. */
  isEffect?: true;
  /** Neither this call nor any below it had an effect. */
  isRepeatable?: true;
  /** It was for a service or an event's handler, so no middleware has seen its answer. */
  isUnwrapped?: true;
  details?: JsonObject;
  spent?: Spend;
  state?: Record<string, JsonObject>;
  /** What callers have noted with `ctx.decide` since the last write. */
  decisions?: JsonObject;
  /** The attempt of the run that wrote it. A write from an earlier attempt never replaces it. */
  attempt?: number;
};

/** A step and its id in the store. A success has its key as its id, and each failure has an id of its own. */
export type Outcome = {
  id: string;
  step: Step;
  /** Its caller refused this answer, so a retry asks anew. */
  isStale?: true;
  /** It is a plugin's answer as its middleware has yet to see it. */
  isInner?: true;
  /** It was read from the record of an earlier attempt, and its usage is yet to be counted in this one. */
  isStored?: true;
};

/** `memory` keeps steps only for retries. `new` also stores them, `resume` reads them first, and `replay` only reads. */
export type JournalMode = "memory" | "new" | "resume" | "replay";
