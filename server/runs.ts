import type { FastifyReply } from "fastify";
import { z } from "zod";
import type { RunRecord } from "../index.js";
import { routeOf } from "../orchestrator/runs/route.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Result } from "../protocol/plugin/context.js";
import { contentOf } from "../protocol/plugin/parts.js";
import { httpClient } from "./client.js";
import { type CheckedRequest, check, type Endpoint, endpoint, header } from "./endpoint.js";
import { fail, invitesRetry, statusOfRun } from "./errors.js";
import type { ClientRunOptions, Gateway } from "./gateway.js";
import { type Caller, hasRole, requireRole, userInQuestion } from "./identity/caller.js";
import { visibleResult } from "./identity/visible.js";
import type { ActiveRun } from "./repeats.js";
import * as schemas from "./schemas.js";
import { EventStream } from "./sse.js";

const PREVIEW_LENGTH = 200;
const Accepted = schemas.named("Accepted", z.union([schemas.Receipt, schemas.Result]));
const Key = z.object({ "Idempotency-Key": schemas.Id.optional() });

export const IDEMPOTENCY = { "Idempotency-Key": "Becomes the run's id, so that a repeated request is not run twice" };

/** What the operations that wait for a run have in common. */
export const RUNNING = {
  method: "POST",
  response: schemas.Result,
  accepted: schemas.Result,
  events: "`run` with the runId, a `chunk` for each piece of the answer, then `result`",
} as const;

export function runEndpoints(gateway: Gateway, basePath = ""): Endpoint[] {
  const { runs } = gateway.app;
  const exposed = (agent?: string) => gateway.agents().filter((name) => name === (agent ?? name));

  return [
    endpoint({
      ...RUNNING,
      url: "/v1/runs",
      role: "customer",
      name: "startRun",
      summary: "Start a run: wait for it, stream it or queue it",
      headers: IDEMPOTENCY,
      body: schemas.StartRun,
      accepted: Accepted,
      async handle(exchange) {
        const { input, mode, ...requested } = exchange.body;
        const key = idempotencyKey(exchange);
        requested.runId ??= key;
        if (key !== undefined && key !== requested.runId) {
          throw new ConclaveError("INVALID_INPUT", "runId and Idempotency-Key both name the run, and they differ");
        }
        const client = httpClient(exchange.reply);
        if (mode !== "queue") {
          const start = (options: ClientRunOptions) => gateway.start(input, { ...requested, ...options }, client);
          return follow(exchange, start, (result) => gateway.mayRetry(result, requested.runId !== undefined));
        }
        const traceparent = header(exchange.request, "traceparent");
        const runId = await gateway.queue(input, { ...requested, traceparent }, client);
        const { status } = await gateway.record(runId, exchange.caller);
        return exchange.reply
          .code(202)
          .header("location", `${basePath}/v1/runs/${inUrl(runId)}`)
          .send({ runId, status });
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/runs",
      role: "customer",
      name: "listRuns",
      summary: "Find recorded runs, the latest first",
      query: schemas.RunFilter,
      response: schemas.Runs,
      async handle({ query: { agent, user, ...filter }, caller }) {
        if ((filter.answeredBy ?? filter.decidedBy ?? filter.label) !== undefined) requireRole(caller, "staff");
        const page = await runs.list({ ...filter, agents: exposed(agent), user: userInQuestion(caller, user) });
        return { runs: page.runs.map((run) => summarize(run, caller)), next: page.next };
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/runs/:id",
      role: "customer",
      name: "getRun",
      summary: "Read a run, with its Result, its pending approvals and all its waits",
      response: schemas.Run,
      async handle({ id, caller }) {
        const record = await gateway.run(id, caller);
        const { status, input, result } = record;
        const isWaiting = status === "paused" || status === "running";
        const waits = hasRole(caller, "staff") ? await runs.waitsOf(record.id) : [];
        const approvals = waits.flatMap((wait) =>
          isWaiting && wait.kind === "approval" && !wait.decision ? [wait] : [],
        );
        return { ...outline(record, caller), input, result: result && visibleResult(caller, result), approvals, waits };
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/runs/:id/trace",
      role: "staff",
      name: "getTrace",
      summary: "Read a run's calls, as a tree",
      response: schemas.Trace,
      handle: async ({ id, caller }) => runs.trace((await gateway.run(id, caller)).id),
    }),
    endpoint({
      method: "POST",
      url: "/v1/runs/:id/cancel",
      role: "customer",
      name: "cancelRun",
      summary: "Cancel a run that is queued, running or paused",
      response: schemas.Receipt,
      async handle({ id, caller }) {
        return { runId: await gateway.cancel(id, caller), status: "cancelled" as const };
      },
    }),
    endpoint({
      ...RUNNING,
      url: "/v1/runs/:id/resume",
      role: "staff",
      name: "resumeRun",
      summary: "Go on with a run, without running any finished step again",
      body: schemas.Resume,
      async handle(exchange) {
        const record = await gateway.run(exchange.id, exchange.caller);
        const { id } = record;
        const start = (options: ClientRunOptions) =>
          gateway.admit(record, exchange.caller, (signal) => runs.resume(id, { ...exchange.body, ...options, signal }));
        return follow(exchange, start, (result) => gateway.mayRetry(result, true));
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/totals",
      role: "staff",
      name: "getTotals",
      summary: "Count the recorded runs of each day",
      query: schemas.TotalsFilter,
      response: schemas.Totals,
      handle: async ({ query: { agent, ...range } }) => ({
        days: await runs.totals({ ...range, agents: exposed(agent) }),
      }),
    }),
    endpoint({
      method: "GET",
      url: "/v1/approvals",
      role: "staff",
      name: "listApprovals",
      summary: "List the pending approvals of paused runs; `limit` counts runs",
      query: schemas.Page,
      response: schemas.Approvals,
      async handle({ query }) {
        const page = await runs.list({ ...query, status: "paused", agents: gateway.agents() });
        return {
          approvals: (await Promise.all(page.runs.map(({ id }) => runs.approvals(id)))).flat(),
          next: page.next,
        };
      },
    }),
  ];
}

export function idempotencyKey({ request }: CheckedRequest): string | undefined {
  const key = header(request, "idempotency-key");
  return key === undefined ? key : check(Key, { "Idempotency-Key": key })["Idempotency-Key"];
}

/** Tells the client which run it is waiting for. */
export function nameRun(reply: FastifyReply, { runId }: ActiveRun): void {
  reply.header("x-run-id", inUrl(runId));
}

/** Starts a run, and answers with its Result or its events. */
export async function follow(
  { body, request, reply }: CheckedRequest<{ mode: string }>,
  start: (options: ClientRunOptions) => ActiveRun | Promise<ActiveRun>,
  mayRetry: (result: Result) => Promise<boolean>,
): Promise<FastifyReply> {
  const traceparent = header(request, "traceparent");
  if (body.mode !== "stream") {
    const active = await start({ traceparent });
    nameRun(reply, active);
    const result = await active.result;
    if (result.ok) return reply.send(result);
    const { error } = result;
    const isWelcome = await mayRetry(result);
    const status = statusOfRun(error);
    // Many clients read the status alone, and a new run would repeat what this one has done.
    const isFinal = !isWelcome && error.retryable === false && invitesRetry(status);
    return fail(reply, error, isFinal ? 422 : status, isWelcome).send(result);
  }
  const events = new EventStream(reply);
  try {
    const active = await start({ traceparent, onChunk: (chunk) => events.send(chunk, "chunk") });
    nameRun(reply, active);
    events.send({ runId: active.runId }, "run");
    events.send(await active.result, "result");
    return reply;
  } finally {
    events.end();
  }
}

/** Encodes the text through bytes, since `encodeURIComponent` throws on half a surrogate pair. */
function inUrl(id: string): string {
  return encodeURIComponent(Buffer.from(id).toString());
}

function outline(record: RunRecord, caller: Caller) {
  const { id, agent, status, conversation, user, attempts, startedAt, endedAt, waited, idle } = record;
  const route = hasRole(caller, "staff") ? routeOf(record) : undefined;
  return { id, agent, status, conversation, user, attempts, startedAt, endedAt, waited, idle, route };
}

function summarize(record: RunRecord, caller: Caller): schemas.RunSummary {
  const { input, result } = record;
  const preview = contentOf(input).content.slice(0, PREVIEW_LENGTH);
  return { ...outline(record, caller), preview, usage: result && visibleResult(caller, result).usage };
}
