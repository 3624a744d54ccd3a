import type { ErrorData } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { askAgain, needsApproval, questionToUser, type Wait } from "../../protocol/plugin/waits.js";
import type { RunRecord, RunStatus } from "../runs/records.js";
import { type Route, routeOf, sourcesOf } from "../runs/route.js";

/** Names a conversation. The same id under two users is two conversations. */
export type ConversationId = { conversation: string; user?: string | undefined };

export type ConversationMessage = {
  id: string;
  role: "user" | "assistant" | "staff";
  /** Null for the reply of a run that failed, was cancelled, or paused with no question for the user. */
  content: Json;
  /** Milliseconds since the epoch. */
  at: number;
  /** Who wrote a staff message. */
  author?: string;
  runId?: string;
  /** The agent that the run was sent to. */
  agent?: string;
  /** How the run ended, on its reply. */
  status?: RunStatus;
  error?: ErrorData;
  /** Present on the reply of a run that has paused for an approval. */
  needsApproval?: true;
  route?: Route;
  sources?: Json[];
};

export type NewMessage = Pick<ConversationMessage, "role" | "author" | "runId" | "agent"> & {
  content: unknown;
  /** A message whose key the conversation has already is not added again. */
  key?: string;
};

/** A run's input, and its outcome if it has one. A run that goes on later gets a new reply, dated then. */
export function messagesOf(record: RunRecord): ConversationMessage[] {
  const { id: runId, agent, input, startedAt, endedAt = startedAt, result, status, attempts } = record;
  const asked: ConversationMessage = {
    id: `${runId}/input`,
    role: "user",
    content: input,
    at: startedAt,
    runId,
    agent,
  };
  if (!result) return [asked];
  if (record.answers) {
    const { id, text, askedAt, problem } = record.answers;
    const bot = { role: "assistant", runId, agent } as const;
    // The run that asked has gone on, and its record no longer has the question.
    if (!problem) return [{ ...bot, id, content: text, at: askedAt }, asked];
    return [asked, { ...bot, id: `${runId}/refused`, content: askAgain(text, problem), at: endedAt }];
  }
  const question = questionToUser(result);
  const reply: ConversationMessage = {
    ...{ id: `${runId}/${status}-${attempts}`, role: "assistant", at: endedAt, runId, agent, status },
    ...(result.ok ? { content: result.output } : { content: null, error: result.error }),
    ...(question && { id: question.id, content: question.text }),
    ...(status === "paused" && needsApproval(result) && { needsApproval: true as const }),
    route: routeOf(record),
    sources: sourcesOf(record),
  };
  return [asked, reply];
}

/** A question to the user and its answer, once it has ended. */
export function exchangeOf(wait: Wait): ConversationMessage[] {
  const { id, runId, agent, createdAt, decision } = wait;
  if (wait.kind !== "question" || wait.to !== "user" || !decision) return [];
  const question: ConversationMessage = { id, role: "assistant", content: wait.text, at: createdAt, runId, agent };
  if (decision.answer === undefined) return [question];
  return [question, { id: `${id}/answer`, role: "user", content: decision.answer, at: decision.at, runId, agent }];
}

/** Sorts by time. A run's times are rounded outwards, so its reply may seem to come just after the next message. */
export function inOrder(messages: ConversationMessage[]): ConversationMessage[] {
  const timeOf = ({ at, status }: ConversationMessage) => (status ? at - 1 : at);
  return messages.sort((a, b) => timeOf(a) - timeOf(b));
}
