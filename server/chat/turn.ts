import type { FastifyReply } from "fastify";
import { ConclaveError, type ErrorData } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Chunk, Result, Utterance } from "../../protocol/plugin/context.js";
import { checkParts } from "../../protocol/plugin/parts.js";
import { httpClient } from "../client.js";
import { type CheckedRequest, header } from "../endpoint.js";
import { fail, invitesRetry, statusOfRun } from "../errors.js";
import type { ClientRunOptions, Gateway } from "../gateway.js";
import { nameRun } from "../runs.js";
import { inputFromText } from "../text-input.js";
import { AnswerText, type Say } from "./answer-text.js";
import { withoutRefusedFiles } from "./parts.js";

/** One message of a chat client, in any protocol. `messages` ends with it. */
export interface Turn extends Pick<ClientRunOptions, "runId" | "conversation" | "user" | "hasSeen" | "isTriedAgain"> {
  agent: string;
  messages: Utterance[];
  /** For a streamed reply: takes its pieces, after `onStart`. */
  say?: Say;
  onStart?(runId: string): void;
}

export type Failure = { error: ErrorData; mayRetry: boolean };

/**
 * How a run ended, for a chat client. A pause is a reply like any other. `runId` is the message's own, while the Result
 * of an answer names the run that asked.
 */
export type Outcome = { runId: string; output: Json; result: Result } | Failure;

/** Runs the agent on the last message, with the earlier ones as history. */
export async function takeTurn(
  gateway: Gateway,
  { caller, request, reply }: CheckedRequest,
  turn: Turn,
): Promise<Outcome> {
  const { agent, messages, runId, conversation, user, hasSeen, isTriedAgain, say } = turn;
  const client = httpClient(reply, request.body);
  const last = messages.at(-1);
  if (last?.role !== "user") throw new ConclaveError("INVALID_INPUT", "messages: the last must be the user's");
  checkParts(last.parts ?? []);
  const earlier = messages.slice(0, -1).filter(({ content }) => content);
  const input = last.parts ? { parts: last.parts } : await inputFromText(last.content, () => gateway.describe(agent));

  const text = say && new AnswerText(say);
  // The finished steps of a retried run stream nothing, so its pieces would not add up to the answer.
  const isRetry = text && runId !== undefined && (await gateway.isRecorded(runId, caller));
  // An agent may write before its run's id is known, which some protocols must send first.
  let early: Chunk[] | undefined = [];
  const onChunk = text && !isRetry ? (chunk: Chunk) => (early ? void early.push(chunk) : text.relay(chunk)) : undefined;
  const history = earlier.length ? earlier.map(withoutRefusedFiles) : undefined;
  const traceparent = header(request, "traceparent");
  const active = await gateway.start(
    input,
    { agent, history, runId, conversation, user, hasSeen, isTriedAgain, traceparent, onChunk },
    client,
  );
  nameRun(reply, active);
  turn.onStart?.(active.runId);
  for (const chunk of early) text?.relay(chunk);
  early = undefined;

  const result = await active.result;
  if (!result.ok && result.error.code !== "PAUSED") {
    return { error: result.error, mayRetry: await gateway.mayRetry(result, runId !== undefined) };
  }
  const output = result.ok ? result.output : gateway.pausedReply(result);
  text?.finish(output);
  return { runId: active.runId, output, result };
}

/** The AI SDK and LangChain read the status alone. 400 is one that no client retries, and 503 one that all do. */
export function refuse({ error, mayRetry }: Failure, reply: FastifyReply): FastifyReply {
  const usual = statusOfRun(error);
  const status = mayRetry ? (invitesRetry(usual) ? usual : 503) : usual === 413 ? usual : 400;
  fail(reply, error, status, mayRetry);
  // Without a key, a retry is a whole new run, so the clients that can be told leave that choice to their program.
  if (!reply.request.headers["idempotency-key"]) reply.header("x-should-retry", "false");
  return reply.send({ error: openAiError(error) });
}

export function openAiError(error: ErrorData): ErrorData & { type: string } {
  return { ...error, type: statusOfRun(error) >= 500 ? "server_error" : "invalid_request_error" };
}

export function seconds(): number {
  return Math.floor(Date.now() / 1000);
}
