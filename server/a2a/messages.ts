import { hash } from "node:crypto";
import { type Message, Role, type SendMessageRequest, type StreamResponse, type Task } from "@a2a-js/sdk";
import { PushNotificationNotSupportedError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import type { FastifyReply } from "fastify";
import { z } from "zod";
import type { Chunk, Result, RunRecord } from "../../index.js";
import { fromParts, toParts } from "../../plugins/a2a/parts.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { checkParts, isMultipart, type Multipart } from "../../protocol/plugin/parts.js";
import { holdsStep } from "../../protocol/plugin/steps.js";
import { questionToUser } from "../../protocol/plugin/waits.js";
import { httpClient } from "../client.js";
import { check, header } from "../endpoint.js";
import type { ClientRunOptions, Gateway } from "../gateway.js";
import { nameOf, requireRole, runIdFor } from "../identity/caller.js";
import { visibleChunks } from "../identity/visible.js";
import { Id } from "../schemas.js";
import { inputFromText } from "../text-input.js";
import { HistoryLength, type Tasks } from "./tasks.js";
import { answerUpdate, closingEvents, directReplyOf, idsOf, isOver, isUnderWay } from "./views.js";

const Request = z.object({
  message: z.object({
    messageId: Id,
    contextId: z.string().max(512),
    role: z.literal(Role.ROLE_USER, "must be ROLE_USER"),
    parts: z.array(z.object({ content: z.object({}, "needs one of text, raw, url and data") })).min(1),
  }),
  configuration: HistoryLength.optional(),
});

/** What a message has set going. `result` is absent if this request has only to watch the record. */
type Turn = { runId: string; result?: Promise<Result>; refused?: string };

/** How the sender waits: for the end, for the task alone, or on a stream. */
type Manner = { isQueued?: boolean; onChunk?: ClientRunOptions["onChunk"] };

/** Turns the message of one request into a new run, or into the answer that a paused run waits for. */
export class Messages {
  constructor(
    private readonly gateway: Gateway,
    private readonly agent: string,
    private readonly reply: FastifyReply,
    private readonly tasks: Tasks,
  ) {}

  async send(params: SendMessageRequest): Promise<Task | Message> {
    const { returnImmediately: isQueued, historyLength } = params.configuration ?? {};
    const turn = await this.begin(params, { isQueued });
    const run = await (isQueued ? this.opening(turn) : this.ending(turn));
    return directReplyOf(run) ?? this.tasks.show(run, historyLength);
  }

  async *stream(params: SendMessageRequest): AsyncGenerator<StreamResponse, void, undefined> {
    const { readable, writable } = new TransformStream<Chunk, Chunk>();
    const writer = writable.getWriter();
    try {
      // A write fails once nobody reads, and the run goes on.
      const turn = await this.begin(params, { onChunk: (chunk) => writer.write(chunk).catch(() => {}) });
      Promise.resolve(turn.result)
        .then(() => writer.close())
        .catch(() => {});
      const run = await this.opening(turn);
      yield { payload: { $case: "task", value: await this.tasks.show(run, params.configuration?.historyLength) } };
      let said = "";
      for await (const { type, text } of readable) {
        // What was said before a tool call or a handoff is not the answer, so the next piece replaces it.
        if (type === "tool-call" || type === "reroute") said = "";
        if (type !== "text" || !text || (!said && text === "\n\n")) continue;
        yield answerUpdate(run, toParts(text), said !== "", false);
        said += text;
      }
      yield* closingEvents(await this.ending(turn), this.gateway, said);
    } finally {
      await readable.cancel();
    }
  }

  private async begin(params: SendMessageRequest, manner: Manner): Promise<Turn> {
    check(Request, params);
    if (params.configuration?.taskPushNotificationConfig) throw new PushNotificationNotSupportedError();
    const message = params.message as Message;
    const value = fromParts(message.parts);
    if (isMultipart(value)) checkParts((value as Multipart).parts);
    // Some clients number their messages from 1 in each context, so the id alone does not make a message a repeat.
    const { messageId, contextId, taskId } = message;
    const content = JSON.stringify([this.agent, taskId || contextId, messageId, value]);
    const key = `${messageId.replace(/[^\w-]/g, "").slice(0, 48)}-${hash("sha256", content).slice(0, 24)}`;
    return taskId ? this.answer(message, key, value, manner) : this.start(message, key, value, manner);
  }

  private async start({ contextId }: Message, key: string, value: Json, { isQueued, onChunk }: Manner): Promise<Turn> {
    const { gateway, agent, reply } = this;
    const client = httpClient(reply);
    const runId = runIdFor(client.caller, key);
    const earlier = await this.tasks.find(runId);
    if (earlier && (isUnderWay(earlier) || earlier.status === "done")) return { runId };
    const input = typeof value === "string" ? await inputFromText(value, () => gateway.describe(agent)) : value;
    const traceparent = header(reply.request, "traceparent");
    const requested = { agent, runId: key, conversation: contextId || `context-${runId}`, traceparent };
    if (isQueued) return { runId: await gateway.queue(input, requested, client) };
    // A client that has been told its task may leave the stream and ask later, so leaving must not cancel the run.
    if (onChunk) client.isAnswered = client.isAnswered.then((isAnswered) => isAnswered || reply.raw.headersSent);
    return gateway.start(input, { ...requested, onChunk }, client);
  }

  private async answer(message: Message, key: string, value: Json, { isQueued, onChunk }: Manner): Promise<Turn> {
    const { gateway, reply } = this;
    const { caller } = reply.request;
    const run = await this.tasks.require(message.taskId);
    if (holdsStep(value)) requireRole(caller, "staff");
    if (message.contextId && message.contextId !== idsOf(run).contextId) {
      throw new ConclaveError("INVALID_INPUT", `task ${run.id} is not in the context "${message.contextId}"`);
    }
    const turn: Turn = { runId: run.id };
    // The decision names its message, so that a repeat of it never answers the next question.
    const reason = `A2A message ${hash("sha256", key, "base64url").slice(0, 16)}`;
    if ((await gateway.app.runs.waitsOf(run.id)).some(({ decision }) => decision?.reason === reason)) return turn;
    if (isOver(run)) throw new UnsupportedOperationError(`task ${run.id} has ended; leave out taskId to start another`);
    if (isUnderWay(run)) throw new UnsupportedOperationError(`task ${run.id} is working, and has asked nothing`);
    const question = run.result && questionToUser(run.result);
    if (!question) return turn;
    await gateway.requireBudget(caller);

    const options = { by: nameOf(caller), reason, typed: true, onChunk: visibleChunks(caller, onChunk) };
    const traceparent = header(reply.request, "traceparent");
    turn.result = gateway.admit(run, caller, (signal) =>
      gateway.app.runs.answer(question.id, value, { ...options, traceparent, signal }).catch((error) => {
        if (error.code !== "INVALID_INPUT") throw error;
        turn.refused = error.message.replace("the answer does not fit: ", "");
        return run.result as Result;
      }),
    ).result;
    // The client will poll, and must not find the question that it has just answered.
    if (isQueued) await this.recorded(turn, (now) => now.attempts > run.attempts);
    return turn;
  }

  /** The task as it begins. It is in the store by then, so that its id can be used at once. */
  private async opening(turn: Turn): Promise<RunRecord> {
    const run = await this.recorded(turn, () => true);
    return turn.result && !turn.refused
      ? { ...run, status: "running", result: undefined }
      : withRefusal(run, turn.refused);
  }

  /** The task once it has ended or paused. */
  private async ending(turn: Turn): Promise<RunRecord> {
    const result = await turn.result;
    const run = await this.recorded(turn, () => true);
    if (isUnderWay(run)) return this.tasks.until(run.id, (now) => !isUnderWay(now));
    // A run that could not go on, as when its config has changed, is still paused, and its record does not say why.
    if (run.status === "paused" && result?.ok === false && result.error.code !== "PAUSED") throw errorOf(result);
    return withRefusal(run, turn.refused ?? result?.details.refused);
  }

  /** Waits until the turn's record is as wanted, or its run has ended. */
  private async recorded(turn: Turn, isWanted: (run: RunRecord) => boolean): Promise<RunRecord> {
    if (!turn.result) return this.tasks.require(turn.runId);
    for (let tries = 0, ended: Result | undefined; ; tries++) {
      const run = await this.tasks.find(turn.runId);
      if (run && (ended || isWanted(run))) return run;
      if (ended) throw errorOf(ended);
      ended = (await Promise.race([turn.result, this.tasks.pause(tries)])) ?? undefined;
    }
  }
}

function withRefusal(run: RunRecord, refused: Json | undefined): RunRecord {
  const { result } = run;
  return refused && result ? { ...run, result: { ...result, details: { ...result.details, refused } } } : run;
}

function errorOf(result: Result): ConclaveError {
  if (result.ok) return new ConclaveError("NOT_FOUND", "the task has been deleted");
  return new ConclaveError(result.error.code, result.error.message, result.error);
}
