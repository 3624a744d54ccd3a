// A run's record as the parts of an A2A task. The record's Result must be one that the caller may see.
import { type Artifact, Message, type Part, Role, type StreamResponse, TaskState, type TaskStatus } from "@a2a-js/sdk";
import type { RunRecord, Wait } from "../../index.js";
import { toParts, WAITS_FOR } from "../../plugins/a2a/parts.js";
import type { Json } from "../../protocol/json.js";
import { questionToUser } from "../../protocol/plugin/waits.js";
import type { Gateway } from "../gateway.js";

export const STATES: Record<RunRecord["status"], TaskState> = {
  queued: TaskState.TASK_STATE_SUBMITTED,
  running: TaskState.TASK_STATE_WORKING,
  paused: TaskState.TASK_STATE_INPUT_REQUIRED,
  done: TaskState.TASK_STATE_COMPLETED,
  failed: TaskState.TASK_STATE_FAILED,
  interrupted: TaskState.TASK_STATE_FAILED,
  cancelled: TaskState.TASK_STATE_CANCELED,
};

export const isUnderWay = ({ status }: RunRecord): boolean => status === "queued" || status === "running";
export const isOver = (run: RunRecord): boolean => !isUnderWay(run) && run.status !== "paused";
export const updatedAt = ({ endedAt, startedAt }: RunRecord): number => endedAt ?? startedAt;

/** A run that another protocol started may have no conversation. */
export const idsOf = ({ id, conversation = id }: RunRecord) => ({ taskId: id, contextId: conversation });

function messageOf(run: RunRecord, messageId: string, role: Role, value: Json, metadata?: object): Message {
  return { ...Message.fromJSON({ ...idsOf(run), messageId, metadata }), role, parts: toParts(value) };
}

export function statusOf(run: RunRecord, gateway: Gateway): TaskStatus {
  const { id, status, result, attempts } = run;
  const shared = { state: STATES[status], timestamp: new Date(updatedAt(run)).toISOString() };
  const saying = (text: string, metadata?: object, messageId = `${id}/status/${attempts}`) => ({
    ...shared,
    message: messageOf(run, messageId, Role.ROLE_AGENT, text, metadata),
  });
  if (status === "interrupted") return saying("the server stopped; send the same message again to go on");
  if (!result || result.ok || isUnderWay(run)) return { ...shared, message: undefined };
  if (status !== "paused") return saying(`${result.error.code}: ${result.error.message}`);
  const question = questionToUser(result);
  const metadata = { [WAITS_FOR]: question ? "client" : "server", "conclave/schema": question?.schema };
  return saying(gateway.pausedReply(result), metadata, question?.id);
}

/** The answer as a plain message, if the agent has asked for that and its client has never been shown a task. */
export function directReplyOf(run: RunRecord): Message | undefined {
  if (!run.result?.ok || run.result.details.a2aReply !== "message" || run.attempts > 1) return undefined;
  return { ...messageOf(run, `${run.id}/answer`, Role.ROLE_AGENT, run.result.output), taskId: "" };
}

export function answerOf(parts: Part[]): Artifact {
  return { artifactId: "answer", name: "answer", description: "", parts, metadata: undefined, extensions: [] };
}

/** The first message, then each question to the user with its answer. */
export function historyOf(run: RunRecord, waits: Wait[]): Message[] {
  const exchanges = waits.flatMap((wait) => {
    if (wait.kind !== "question" || wait.to !== "user" || wait.decision?.answer === undefined) return [];
    const answer = messageOf(run, `${wait.id}/answer`, Role.ROLE_USER, wait.decision.answer);
    return [messageOf(run, wait.id, Role.ROLE_AGENT, wait.text), answer];
  });
  return [messageOf(run, `${run.id}/input`, Role.ROLE_USER, run.input), ...exchanges];
}

export function answerUpdate(run: RunRecord, parts: Part[], append: boolean, lastChunk: boolean): StreamResponse {
  const value = { ...idsOf(run), artifact: answerOf(parts), append, lastChunk, metadata: undefined };
  return { payload: { $case: "artifactUpdate", value } };
}

/** The events for a run that has ended or paused. `said` is the text that the client's artifact holds so far. */
export function* closingEvents(run: RunRecord, gateway: Gateway, said = ""): Generator<StreamResponse> {
  if (run.result?.ok) {
    const { output } = run.result;
    const rest =
      output === null ? "" : typeof output === "string" && output.startsWith(said) && output.slice(said.length);
    const append = said !== "" && rest !== false;
    yield answerUpdate(run, toParts(append ? rest : output), append, true);
  }
  const value = { ...idsOf(run), status: statusOf(run, gateway), metadata: undefined };
  yield { payload: { $case: "statusUpdate", value } };
}
