import { type Part, type StreamResponse, type Task, TaskState, type TaskStatus } from "@a2a-js/sdk";
import type { Json } from "../../protocol/json.js";
import { fromParts, joinText, WAITS_FOR, wordsIn } from "./parts.js";

/** How a remote task stands, in a form that a run can record. An agent that answers with a message has no task. */
export type Standing = {
  taskId: string;
  contextId: string;
  state: TaskState;
  /** The answer, the question, or why it failed. */
  value: Json;
  /** It waits for something that no message of ours would end, such as an approval. */
  isHeld: boolean;
};

export const isWorking = (state: TaskState): boolean =>
  [TaskState.TASK_STATE_UNSPECIFIED, TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING].includes(state);

/** Puts a task together from its events. */
export class Progress {
  taskId = "";
  contextId = "";
  private status: TaskStatus | undefined;
  private artifacts = new Map<string, Part[]>();
  private lastSaid: Part[] = [];

  get state(): TaskState {
    return this.status?.state ?? TaskState.TASK_STATE_UNSPECIFIED;
  }

  /** Gives the text that the event adds to the answer. */
  add({ payload }: StreamResponse): string {
    if (!payload) return "";
    if (payload.$case === "task") return this.replace(payload.value);
    this.taskId ||= payload.value.taskId;
    this.contextId ||= payload.value.contextId;
    if (payload.$case === "message") {
      this.status = { state: TaskState.TASK_STATE_COMPLETED, message: payload.value, timestamp: undefined };
    } else if (payload.$case === "statusUpdate") {
      this.status = payload.value.status;
      this.lastSaid = this.status?.message?.parts ?? this.lastSaid;
    } else if (payload.value.artifact) {
      const { artifactId, parts } = payload.value.artifact;
      const [earlier, text] = [this.artifacts.get(artifactId), wordsIn(parts)];
      if (earlier && payload.value.append) {
        for (const part of parts) earlier.push(part);
        return text;
      }
      const [said, gap] = [wordsIn(earlier ?? []), text && this.artifacts.size > 0 ? "\n\n" : ""];
      this.artifacts.set(artifactId, parts);
      return said && text.startsWith(said) ? text.slice(said.length) : gap + text;
    }
    return "";
  }

  replace({ id, contextId, status, artifacts }: Task): string {
    Object.assign(this, { taskId: id, contextId });
    this.status = status;
    this.artifacts = new Map(artifacts.map(({ artifactId, parts }) => [artifactId, parts]));
    return "";
  }

  standing(): Standing {
    const { taskId, contextId, state } = this;
    const message = this.status?.message;
    const isDone = state === TaskState.TASK_STATE_COMPLETED;
    // Some agents give their answer as a status message, and have no artifact.
    const answer =
      this.artifacts.size > 0 ? [...this.artifacts.values()].flatMap(joinText) : (message?.parts ?? this.lastSaid);
    const value = fromParts(isDone ? answer : (message?.parts ?? []));
    return { taskId, contextId, state, value, isHeld: message?.metadata?.[WAITS_FOR] === "server" };
  }
}
