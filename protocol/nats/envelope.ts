import { randomUUID } from "node:crypto";
import { budgetLeft } from "../call/budget.js";
import { Call, type CallRequest } from "../call/call.js";
import { now } from "../call/clock.js";
import { chainOf, runUsageOf, serialCallersOf } from "../call/lineage.js";
import { mergeState, type Run, type Upstream } from "../call/run.js";
import { ConclaveError, type ErrorData } from "../errors.js";
import type { Json } from "../json.js";
import { type Handover, PROTOCOL_VERSION, type Request, type Response } from "../wire/message.js";
import type { Outcome } from "../wire/step.js";

const some = (names: string[]): string[] | undefined => (names.length ? names : undefined);
const timeLeft = (deadline: number): number | undefined =>
  deadline === Number.POSITIVE_INFINITY ? undefined : Math.max(0, Math.ceil(deadline - now()));

export function requestOf(
  call: Call,
  payload: Json,
  id: string,
  sender: string,
  repeat = false,
  { journal, attempt, progress, inherited }: Handover = {},
  isIdempotent = false,
): Request {
  const { run, clock } = call;
  const { operation, history, sink, detached } = call.request;
  const above = call.hops > 1 ? chainOf(call).slice(0, -1) : undefined;
  return {
    v: PROTOCOL_VERSION,
    id,
    kind: "request",
    from: call.from,
    to: call.to,
    sender,
    runId: run.id,
    conversation: run.conversation,
    user: run.user,
    claims: run.claims,
    operation,
    traceparent: call.traceparent ?? undefined,
    timeout: timeLeft(clock.deadline),
    ceiling: timeLeft(clock.ceiling) ?? null,
    path: above?.map(({ plugin }) => plugin),
    elapsed: above?.map(({ startedAt }) => Math.max(0, Math.round(now() - startedAt))),
    runUsage: above && runUsageOf(call),
    holding: some(serialCallersOf(call)),
    history: history ?? undefined,
    stream: sink && true,
    detached: detached || undefined,
    budget: budgetLeft(call),
    key: call.key,
    // The attempt that was lost may have recorded steps.
    journal: repeat && journal === "new" ? "resume" : journal,
    attempt,
    progress,
    // Only a caller or a loss makes a call again. A notify must not wait for a sender that may have gone.
    reports: ((isIdempotent || call.parent !== undefined) && !detached) || undefined,
    inherited,
    // A call that needs approval gets this far only once it has it.
    approved: call.approval || undefined,
    repeat,
    rehearsal: run.isRehearsal,
    state: run.state,
    payload,
  };
}

/** The first call of this process's part of a run. */
export function callOf(
  request: Request,
  {
    sink,
    onSpend,
    onWait,
    report,
  }: Pick<Upstream, "onSpend" | "onWait"> & Pick<CallRequest, "sink"> & Pick<Run, "report">,
  deliver: () => void,
): Call {
  const { runId: id = randomUUID(), conversation, user, state, journal, path = [], holding = [] } = request;
  const run: Run = {
    id,
    conversation,
    user,
    claims: request.claims,
    state: state && mergeState(undefined, state),
    isReplay: journal === "replay",
    isRehearsal: request.rehearsal,
    report,
  };
  const { from, to, operation, traceparent, history, detached, budget, payload: input, runUsage: usage } = request;
  const startedAt = request.elapsed?.map((elapsed) => now() - elapsed) ?? [];
  const upstream = { path, holding, startedAt, usage, isApproved: request.approved === true, onSpend, onWait };
  const call = new Call(
    { run, from, to, input, operation, traceparent, history, detached, budget, sink, upstream },
    deliver,
  );
  if (request.key !== undefined) call.name(request.key);
  // A sender that gives no `ceiling` never stops its own clock, so its `timeout` is final.
  const { timeout = Number.POSITIVE_INFINITY, ceiling = timeout } = request;
  if (ceiling !== null) call.clock.limit(ceiling);
  call.clock.limitRunning(timeout);
  return call;
}

export function responseOf(call: Call, request: Request, seq: number, progress?: Outcome[]): Response {
  const { error } = call;
  return {
    v: PROTOCOL_VERSION,
    id: request.id,
    kind: "response",
    from: request.to,
    to: request.from,
    replyTo: request.id,
    seq,
    error: error && errorOf(error),
    details: call.details,
    usage: request.sender ? undefined : call.spent,
    state: call.written,
    hasEffects: call.hasEffectsBelow || undefined,
    progress,
    payload: error ? undefined : call.output,
  };
}

/** The answer to a request that never became a call. */
export function refusalOf(
  { id, from, to }: Pick<Request, "id" | "from" | "to">,
  error: ConclaveError,
  seq?: number,
): Response {
  return { v: PROTOCOL_VERSION, id, kind: "response", from: to, to: from, replyTo: id, seq, error: errorOf(error) };
}

/** Nothing checks what a plugin gives to an error's constructor, and the far side takes only what fits the schema. */
export function errorOf(error: ConclaveError): ErrorData {
  const data = ConclaveError.from(error.toJSON()).toJSON();
  if (data.retryAfter) data.retryAfter = Math.max(0, data.retryAfter);
  data.message = error.message;
  return data;
}
