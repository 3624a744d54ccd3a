import { randomUUID } from "node:crypto";
import { budgetLeft } from "../call/budget.js";
import { Call, mergeState, now, type Run, type Upstream } from "../call/call.js";
import { ConclaveError, type ErrorData } from "../errors.js";
import type { Json } from "../json.js";
import { PROTOCOL_VERSION, type Request, type Response } from "../wire/message.js";
import type { TransportHost } from "./host.js";

const some = (names: string[]): string[] | undefined => (names.length ? names : undefined);
const timeLeft = (deadline: number): number | undefined =>
  deadline === Number.POSITIVE_INFINITY ? undefined : Math.max(0, Math.ceil(deadline - now()));

export function requestOf(call: Call, payload: Json, id: string, sender: string, repeat = false): Request {
  const { run, deadline } = call;
  const { journal, attempt, progress, inherited } = run.journal?.handover(call) ?? {};
  const above = call.hops > 1 ? call.chain.slice(0, -1) : undefined;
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
    operation: call.operation,
    traceparent: call.traceparent ?? undefined,
    timeout: timeLeft(deadline),
    ceiling: timeLeft(Math.max(deadline, call.ceiling)) ?? null,
    path: above?.map(({ plugin }) => plugin),
    elapsed: above?.map(({ startedAt }) => Math.max(0, Math.round(now() - startedAt))),
    runUsage: above && call.runUsage,
    holding: some(call.holding),
    history: call.history ?? undefined,
    stream: call.sink && true,
    detached: call.detached || undefined,
    budget: budgetLeft(call),
    key: call.key,
    // The attempt that was lost may have recorded steps.
    journal: repeat && journal === "new" ? "resume" : journal,
    attempt,
    progress,
    inherited,
    // A call that needs approval gets this far only once it has it.
    approved: call.approval || undefined,
    repeat,
    state: run.state,
    payload,
  };
}

/** The first call of this process's part of a run. */
export function callOf(
  request: Request,
  host: TransportHost,
  listeners: Pick<Upstream, "onSpend" | "onWait">,
  deliver: () => void,
): Call {
  const { runId: id = randomUUID(), conversation, user, state, journal, path = [], holding = [] } = request;
  const run: Run = {
    id,
    conversation,
    user,
    state: state && mergeState(undefined, state),
    isReplay: journal === "replay",
  };
  if (journal || request.progress || request.inherited) run.journal = host.journal(id, request);
  const call = new Call(run, undefined, request.from, request.to, deliver);
  const startedAt = request.elapsed?.map((elapsed) => call.startedAt - elapsed) ?? [];
  call.upstream = {
    path,
    holding,
    startedAt,
    usage: request.runUsage,
    isApproved: request.approved === true,
    ...listeners,
  };
  call.hops = path.length + 1;
  call.operation = request.operation;
  call.traceparent = request.traceparent;
  call.history = request.history;
  call.detached = request.detached === true;
  call.budget = request.budget;
  call.key = request.key;
  run.journal?.receive(call, request);
  // A sender that gives no `ceiling` never stops its own clock, so its `timeout` is final.
  const { timeout = Number.POSITIVE_INFINITY, ceiling = timeout } = request;
  if (ceiling !== null) call.limit(ceiling);
  call.allow(timeout);
  return call;
}

export function responseOf(call: Call, request: Request, seq: number): Response {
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
    hasEffects: call.hasEffects || undefined,
    progress: call.run.journal?.progress(call),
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
function errorOf(error: ConclaveError): ErrorData {
  const data = ConclaveError.from(error.toJSON()).toJSON();
  if (data.retryAfter) data.retryAfter = Math.max(0, data.retryAfter);
  data.message = error.message;
  return data;
}
