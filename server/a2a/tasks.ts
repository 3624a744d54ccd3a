import { setTimeout as sleep } from "node:timers/promises";
import { type ListTasksRequest, type ListTasksResponse, type StreamResponse, type Task, TaskState } from "@a2a-js/sdk";
import { TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import type { FastifyReply } from "fastify";
import { z } from "zod";
import type { RunRecord } from "../../index.js";
import { runOf } from "../../orchestrator/runs/waits/ledger.js";
import { toParts } from "../../plugins/a2a/parts.js";
import { ConclaveError } from "../../protocol/errors.js";
import { check } from "../endpoint.js";
import type { Gateway } from "../gateway.js";
import { type Caller, userInQuestion } from "../identity/caller.js";
import { visibleResult } from "../identity/visible.js";
import { answerOf, closingEvents, historyOf, idsOf, isOver, isUnderWay, STATES, statusOf, updatedAt } from "./views.js";

/** The most tasks that a list counts for its `totalSize`. */
const MAX_COUNTED = 1000;
const LONGEST_POLL = 500;

export const HistoryLength = z.object({ historyLength: z.int().min(0).optional() });
const Listing = HistoryLength.extend({
  pageSize: z.int().min(1).max(100).default(50),
  pageToken: z.string().regex(/^\d*$/, "must be the nextPageToken of an earlier page"),
  status: z.int().min(0, "is not a task state"),
  statusTimestampAfter: z.iso.datetime({ offset: true }).optional(),
});

/** One agent's recorded runs, as the tasks that the sender of one request may see. */
export class Tasks {
  private readonly caller: Caller;

  constructor(
    private readonly gateway: Gateway,
    private readonly agent: string,
    private readonly reply: FastifyReply,
  ) {
    this.caller = reply.request.caller;
  }

  /** A message that answered a question has a record too, which stands for the run that asked. */
  async find(id: string): Promise<RunRecord | undefined> {
    const run = await this.gateway.record(id, this.caller).catch((error) => {
      if (error.code !== "NOT_FOUND") throw error;
    });
    if (!run || run.agent !== this.agent) return undefined;
    return run.answers ? this.find(runOf(run.answers.id)) : this.visible(run);
  }

  async require(id: string): Promise<RunRecord> {
    if (!id) throw new ConclaveError("INVALID_INPUT", "id is required");
    const run = await this.find(id);
    if (!run) throw new TaskNotFoundError(`there is no task "${id}"`);
    return run;
  }

  async show(run: RunRecord, historyLength = Number.POSITIVE_INFINITY): Promise<Task> {
    const hasPaused = run.decided !== undefined;
    const waits = hasPaused && historyLength > 0 ? await this.gateway.app.runs.waitsOf(run.id) : [];
    return {
      id: run.id,
      contextId: idsOf(run).contextId,
      status: statusOf(run, this.gateway),
      artifacts: run.result?.ok ? [answerOf(toParts(run.result.output))] : [],
      history: historyLength > 0 ? historyOf(run, waits).slice(-historyLength) : [],
      metadata: undefined,
    };
  }

  async get(id: string, historyLength?: number): Promise<Task> {
    check(HistoryLength, { historyLength });
    return this.show(await this.require(id), historyLength);
  }

  async cancel(id: string): Promise<Task> {
    const run = await this.require(id);
    await this.gateway.cancel(run.id, this.caller).catch((error) => {
      throw error.code === "CONFLICT" ? new TaskNotCancelableError(error.message) : error;
    });
    return this.get(run.id);
  }

  async list(params: ListTasksRequest): Promise<ListTasksResponse> {
    const { pageSize, pageToken, status, statusTimestampAfter, historyLength = 0 } = check(Listing, params);
    const since = statusTimestampAfter ? Date.parse(statusTimestampAfter) : 0;
    const isAny = status === TaskState.TASK_STATE_UNSPECIFIED;
    const passes = (run: RunRecord) =>
      !run.answers && (isAny || STATES[run.status] === status) && updatedAt(run) >= since;
    const filter = {
      agents: [this.agent],
      user: userInQuestion(this.caller, undefined),
      conversation: params.contextId || undefined,
      status: (Object.keys(STATES) as RunRecord["status"][]).find((each) => STATES[each] === status),
    };
    const { runs } = this.gateway.app;
    const page = await runs.list({ ...filter, limit: pageSize, after: pageToken ? Number(pageToken) : undefined });
    const isWhole = !pageToken && page.next === undefined;
    const all = isWhole ? page : await runs.list({ ...filter, limit: MAX_COUNTED });
    return {
      tasks: await Promise.all(page.runs.filter(passes).map((run) => this.show(this.visible(run), historyLength))),
      nextPageToken: String(page.next ?? ""),
      pageSize,
      totalSize: all.runs.filter(passes).length,
    };
  }

  /** Gives the task, then each pause, then the end. */
  async *subscribe(id: string): AsyncGenerator<StreamResponse, void, undefined> {
    let run = await this.require(id);
    if (isOver(run)) throw new UnsupportedOperationError(`task ${run.id} has ended; read it with GetTask`);
    yield { payload: { $case: "task", value: await this.show(run) } };
    while (!isOver(run)) {
      const { status, attempts } = run;
      run = await this.until(run.id, (now) => !isUnderWay(now) && (now.status !== status || now.attempts !== attempts));
      yield* closingEvents(run, this.gateway);
    }
  }

  /** Reads a record until it is as wanted. Another process may have the run, so the store is the only source. */
  async until(id: string, isWanted: (run: RunRecord) => boolean): Promise<RunRecord> {
    for (let tries = 0; ; tries++) {
      const run = await this.require(id);
      if (isWanted(run)) return run;
      await this.pause(tries);
    }
  }

  /** Waits before another look at the store. Throws if there is nobody to tell what it finds. */
  async pause(tries: number): Promise<void> {
    await sleep(Math.min(5 * 2 ** tries, LONGEST_POLL));
    if (this.gateway.closing.aborted) throw new ConclaveError("UNAVAILABLE", "the server is shutting down");
    if (this.reply.raw.destroyed) throw new ConclaveError("CANCELLED", "the client has left");
    if (!(await this.reply.request.isStillSignedIn()))
      throw new ConclaveError("CANCELLED", "the token has expired, or the session has ended");
  }

  private visible(run: RunRecord): RunRecord {
    if (!run.result) return run;
    const result = visibleResult(this.caller, run.result);
    return {
      ...run,
      result: { ...result, details: { ...result.details, a2aReply: run.result.details.a2aReply ?? null } },
    };
  }
}
