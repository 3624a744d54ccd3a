import type { Call } from "../../../protocol/call/call.js";
import type { Run } from "../../../protocol/call/run.js";
import type { Json, JsonObject } from "../../../protocol/json.js";
import type { Description, Unfinished } from "../../../protocol/plugin/context.js";
import type { Pending, WaitRequest } from "../../../protocol/plugin/waits.js";
import type { JournalMode, Outcome } from "../../../protocol/wire/step.js";
import type { Mask } from "../../runs/mask.js";
import type { Caller } from "./caller.js";

/** What earlier attempts of a run have left. */
export type Recorded = { outcomes: Outcome[]; decisions: JsonObject };

/** An event, and the plugin that it is from. */
export type News = { event: string; payload: Json; from: string };

/** The stored side of a journal, for one attempt of one run. */
export interface Recording {
  readonly mode: Exclude<JournalMode, "memory">;
  /** How often the run has been started, this time included. */
  readonly attempt: number | undefined;
  /** Gives a value as the record may keep it. */
  readonly mask: Mask;
  read(): Promise<Recorded>;
  /** Notes that the call with this key has been answered from the record. */
  noteRecalled(key: string): void;
  /** A decision stands by its place in order, even if a new prompt or new tools have changed the request for it. */
  nthDecision(caller: string, callee: string, number: number): Outcome | undefined;
  /** A plugin as this run first saw it. */
  describe(name: string): Promise<Description>;
  /** Whether this is a replay that runs the callee again, and does not answer from the record. */
  runsAgain(call: Call): boolean;
  /** Resolves if the call may run, with its approver's input if they changed it. Throws PAUSED or REJECTED. */
  admit(call: Call, key: string, input: Json): Promise<Json | undefined>;
  /** The end of a question or a sleep of the call with this key, or PAUSED. `name` is the same in every attempt. */
  wait(call: Call, key: string, name: string, request: WaitRequest): Promise<Json>;
  /** What the other runs of its conversation are waiting for. */
  pendingBeside(run: Run): Promise<Pending[]>;
  /** What the other runs of its conversation did before they stopped short. */
  unfinishedBeside(run: Run): Promise<Unfinished[]>;
  /** Stores an event, which these subscribers get at least once after the call has ended. */
  announce(call: Call, news: News, to: string[]): Promise<void>;
  /** Stops the run, and says so, if a changed caller makes a new call before it is back at the one that paused it. */
  isStray(call: Call, key: string, caller: Caller | undefined): boolean;
  /** Stores a decision with the next step. */
  noteDecision(key: string, value: Json): void;
  /** Stores a decision now, and gives the value that stands: this one, unless another was stored first. */
  writeDecision(key: string, value: Json, call: Call): Promise<Json>;
  /** For a call that has ended without an outcome. `input` is its payload as JSON text. */
  noteUnfinished(call: Call, key: string, input: string): undefined;
  /** Stores a step, and calls `done` when its caller may hear it. If it cannot, the run stops, since the step might otherwise be made again. */
  write(outcome: Outcome, call: Call, done: () => void): Promise<void> | undefined;
  /** A forwarder may hear an answer before it is stored. This gives a promise until it is, which calls wait for. */
  storeHeard(): Promise<void> | undefined;
  /** For a write that no caller waits for. */
  writeLater(outcome: Outcome): void;
}
