import type { Json, JsonObject } from "../json.js";
import type { StandardSchema } from "./standard-schema.js";

/** `500ms`, `5s`, `2m`, `1h`, `30d`, or a number of milliseconds. */
export type Period = string | number;

export interface QuestionOptions<T = Json> {
  text: string;
  /** JSON Schema, or a schema that gives one. An answer that does not fit is refused, and the question stays. */
  schema?: JsonObject | StandardSchema<unknown, T>;
  /** By default the user, whose next message in the conversation answers it. */
  to?: "user" | "staff";
  /** With no answer in this time, `ctx.question` throws TIMEOUT. */
  timeout?: Period;
}

/** `step` names a sleep. Sleeps that may begin in any order need one each. */
export type SleepOptions = { step?: string };

export type ApprovalOptions = {
  /** Milliseconds after which the call is rejected, if nobody has decided. */
  expires?: number;
  /** A JSON Schema that an edited input must fit, besides the callee's own. */
  schema?: JsonObject;
};

/** A question or a sleep, as a `ctx` passes it on. `nth` tells apart the equal waits of one call. */
export type WaitRequest = { nth: number; period?: Period } & (
  | { kind: "question"; text: string; schema?: JsonObject; to: "user" | "staff" }
  | { kind: "timer"; step: string }
);

/** How a wait ended. */
export type Decision = {
  outcome: "approved" | "rejected" | "answered" | "expired" | "elapsed";
  /** For an approval: whether its call may run. */
  approved?: boolean;
  by?: string;
  at: number;
  reason?: string;
  /** The input that the approver put in place of the one that was asked for. */
  input?: Json;
  /** The answer that the approved call got in place of being made. */
  output?: Json;
  answer?: Json;
  /** The run id of the message in the conversation that gave the answer. */
  message?: string;
};

/** Times are milliseconds since the epoch. */
type Common = {
  /** `<run id>:<short code>`. */
  id: string;
  runId: string;
  /** The agent that the run began with. */
  agent: string;
  user?: string;
  conversation?: string;
  /** The plugin that waits, or that would be called. */
  plugin: string;
  /** The stage or tool. */
  label?: string;
  createdAt: number;
  /** When it ends by itself. */
  dueAt?: number;
  /** Absent while it is pending. */
  decision?: Decision;
  /** When its conversation was deleted. Its `input` is then null and its `text` empty, and its run is gone. */
  erasedAt?: number;
  /** Once it is erased: the `ctx.idempotencyKey` of its call. */
  idempotencyKey?: string;
};

export type Approval = Common & {
  kind: "approval";
  /** The short name, when the call is for `<plugin>.<tool>`. */
  tool?: string;
  input: Json;
  schema?: JsonObject;
  /** When the approved call was made. */
  usedAt?: number;
  /** Once it is erased: whether the call had succeeded. */
  succeeded?: boolean;
};

export type Question = Common & { kind: "question"; text: string; schema?: JsonObject; to: "user" | "staff" };

export type Timer = Common & { kind: "timer"; dueAt: number };

/** Something that a stored run waits for. */
export type Wait = Approval | Question | Timer;

/** What a Result with the error PAUSED has in its `details`. */
export type PausedDetails = { approvals?: Approval[]; questions?: Question[]; timers?: Timer[]; refused?: string };

/** What another run of this conversation is waiting for. `request` is that run's input. */
export type Pending = Pick<Wait, "kind" | "plugin" | "createdAt" | "dueAt"> & {
  request: Json;
  /** Of an approval. */
  input?: Json;
  /** Of a question to the user. */
  text?: string;
};

/**
 * A coordinator that `forwards` may provide this service. Its `leaves(text, agent)` says whether a message is clearly
 * for another agent, and so is no answer to that agent's question.
 */
export const subjectService = (plugin: string): string => `${plugin}#subject`;

type Ended = { ok: boolean; error?: { code: string }; details: JsonObject };

/** The question that a paused run puts to its user. Of several, it is the first. */
export function questionToUser({ error, details }: Ended): Question | undefined {
  return error?.code === "PAUSED" ? (details as PausedDetails).questions?.find(({ to }) => to === "user") : undefined;
}

/** What the user is told in place of an answer, if the run has a question for them. */
export function questionReply(result: Ended): string | undefined {
  const [question, { refused }] = [questionToUser(result), result.details as PausedDetails];
  return question && (refused ? askAgain(question.text, refused) : question.text);
}

/** Whether a paused run waits for an approval. A customer's Result leaves approvals out, and lists them only if there are none. */
export function needsApproval({ details }: Ended): boolean {
  return (details as PausedDetails).approvals?.length !== 0;
}

export const askAgain = (text: string, problem: string): string => `That answer does not fit: ${problem}. ${text}`;

/**
 * Hashes of a plugin as one process hosts it. `code` covers its config and its middleware too, and is absent until they
 * have loaded. `env` covers the variables that it is granted, without their secrets. `sources` covers what its program loads.
 */
export type Stamp = { code?: string; env: string; sources?: SourceHashes };

/** Hashes of a program's source files. Two of these are compared only on the keys that both have. */
export type SourceHashes = Record<string, string>;
