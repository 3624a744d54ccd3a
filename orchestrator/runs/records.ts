import { setImmediate as nextTurn } from "node:timers/promises";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json, JsonObject } from "../../protocol/json.js";
import type { Budget, Result, Utterance } from "../../protocol/plugin/context.js";
import type { ListOptions, Space, Store, Stored } from "../../protocol/plugin/store.js";
import type { Step } from "../../protocol/wire/step.js";

/** Of run records and all that hangs on them. */
export const FORMAT = 1;

export const RUNS: Space = ["runs"];
/** Lists the runs that have paused, so that finding them does not mean reading all. Their records have the last word. */
export const PAUSED: Space = ["paused"];
export const BATCHES: Space = ["batches"];
export const DESCRIPTIONS: Space = ["descriptions"];
export const describedIn = (runId: string): Space => ["run", runId, "described"];
export const stepsOf = (runId: string): Space => ["run", runId, "steps"];
export const unfinishedIn = (runId: string): Space => ["run", runId, "unfinished"];
/** Holds waits of every kind, under the name that format 1 gave it. */
export const waitsOf = (runId: string): Space => ["run", runId, "approvals"];
/** The ids of the messages that were sent as answers to a run's questions. Each has a record of its own. */
export const answersTo = (id: string): Space => ["run", id, "answers"];

/** Whose data: a user's, a conversation's, or one user's in one conversation. */
export type Subject = { user?: string; conversation?: string };

/** The spaces that list the ids of a user's and a conversation's runs, so that forgetting one reads no other's. */
export function indexesOf({ user, conversation }: Subject): Space[] {
  const spaces = user ? [["runs-of", "user", user]] : [];
  return conversation ? [...spaces, ["runs-of", "conversation", conversation]] : spaces;
}

/** `interrupted` is never stored: it is a run that is `running` in the name of a process that has died. */
export type RunStatus = "queued" | "running" | "interrupted" | "paused" | "done" | "failed" | "cancelled";

export type RunRecord = {
  format: number;
  id: string;
  status: RunStatus;
  agent: string;
  /** Present if people had the conversation: who took the message in place of `agent`. */
  desk?: string;
  input: Json;
  conversation?: string;
  user?: string;
  claims?: JsonObject;
  history?: Utterance[];
  budget?: Budget;
  /** Names the config and code that it began with. */
  definition?: string;
  /** Set once a resume has been forced over a change, since `definition` then names the new one. */
  wasForced?: boolean;
  owner?: string;
  /** How often it has been started, and how many of those in a row ended with the death of their process or were requeued. */
  attempts: number;
  crashes: number;
  startedAt: number;
  endedAt?: number;
  /** Milliseconds that it spent paused, once it has gone on. */
  waited?: number;
  /** Milliseconds that it lay failed, cancelled or interrupted, once it has been resumed. */
  idle?: number;
  result?: Result;
  /** What it had streamed when it paused. */
  shown?: string[];
  /** Present once it has paused: how many of its waits had ended when that attempt began. */
  decided?: number;
  /** Present if the input started no run, but answered this question, or was refused as its answer. */
  answers?: { id: string; text: string; askedAt: number; problem?: string };
};

/** A step whose input and output are its run's own. */
export type LastStep = Omit<Step, "input" | "output"> & { input?: undefined; output?: undefined };

/** A run that is done may hold its last step, which saves a write, and a second copy of the message and its answer. */
export type StoredRun = RunRecord & { lastStep?: LastStep };

/** Whether the run has yet to end. */
export function isOpen({ status }: RunRecord): boolean {
  return status !== "done" && status !== "failed" && status !== "cancelled";
}

export function asRun({ value }: Stored): RunRecord {
  const { lastStep: _, ...record } = value as RunRecord as StoredRun;
  if (record.format <= FORMAT) return record;
  throw new ConclaveError("CONFLICT", `run ${record.id} was recorded by a newer Conclave (format ${record.format})`);
}

/** Every record of a space, read a page at a time. */
export async function* scan(store: Store, space: Space, options: ListOptions = {}): AsyncGenerator<Stored> {
  const { limit = 500, newestFirst } = options;
  for (let { after } = options; ; ) {
    const page = await store.list(space, { after, limit, newestFirst });
    yield* page;
    if (page.length < limit) return;
    after = page.at(-1)?.revision;
  }
}

export async function readAll<T>(store: Store, space: Space): Promise<T[]> {
  const values: T[] = [];
  for await (const { value } of scan(store, space)) values.push(value as T);
  return values;
}

/** Records that are deleted at once, so that they share commits. */
const PAGE = 100;

/** Visits a page at a time, and lets other work run between pages, since the memory store never waits. */
export async function forEachIn(store: Store, space: Space, visit: (record: Stored) => unknown): Promise<void> {
  const page: Stored[] = [];
  for await (const record of scan(store, space, { limit: PAGE })) {
    if (page.push(record) < PAGE) continue;
    await Promise.all(page.splice(0).map(visit));
    await nextTurn();
  }
  await Promise.all(page.map(visit));
}
