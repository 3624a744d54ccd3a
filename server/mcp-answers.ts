import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { RunRecord } from "../index.js";
import { isOpen } from "../orchestrator/runs/records.js";
import { runOf } from "../orchestrator/runs/waits/ledger.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Result } from "../protocol/plugin/context.js";
import { holdsStep } from "../protocol/plugin/steps.js";
import { type PausedDetails, type Question, questionToUser } from "../protocol/plugin/waits.js";
import type { Signal } from "../protocol/util/signals.js";
import type { Work } from "./active-runs.js";
import type { ClientRunOptions, Gateway } from "./gateway.js";
import { type Caller, nameOf, requireRole } from "./identity/caller.js";
import { visibleChunks, visibleResult } from "./identity/visible.js";

const POLL = 200;

/** One call of a tool. `signal` aborts when its client leaves. */
export interface ToolCall extends Pick<ClientRunOptions, "onChunk" | "traceparent"> {
  agent: string;
  args: Record<string, unknown>;
  caller: Caller;
  signal: AbortSignal;
  /** Goes on with the run that has had its answer. */
  admit(run: RunRecord, work: Work): Promise<Result>;
}

export type Asked = { run: RunRecord; question: Question };

/** Answers questions for one call of an MCP tool. A model makes the call, so even staff answer only their own. */
export class Answers {
  constructor(
    private readonly gateway: Gateway,
    private readonly call: ToolCall,
  ) {}

  /** Finds a question that this tool has put to the caller. Any other wait is treated as if it did not exist. */
  async find(id: string): Promise<Asked> {
    const { agent, caller } = this.call;
    const run = await this.gateway.record(runOf(id), caller).catch((error) => {
      if (error.code !== "NOT_FOUND") throw error;
    });
    const isOwn = run && run.agent === agent && run.user === caller.user;
    const wait = isOwn ? (await this.gateway.app.runs.waitsOf(run.id)).find((each) => each.id === id) : undefined;
    if (run && wait?.kind === "question" && wait.to === "user") return { run, question: wait };
    throw new ConclaveError("NOT_FOUND", `this tool has asked you no question "${id}"`);
  }

  /** Goes on with the run. With no value, or one that does not fit, the run stays paused on its question. */
  async give({ run, question }: Asked, value: unknown): Promise<Result> {
    const { gateway } = this;
    const { args, caller, onChunk, traceparent } = this.call;
    if (holdsStep(value)) requireRole(caller, "staff");
    // The decision names its call, so that a repeat after a timeout gets the run's outcome.
    const reason = `MCP call ${hash("sha256", JSON.stringify([args, value]), "base64url").slice(0, 16)}`;
    const { decision } = question;
    if (decision && (value === undefined || decision.reason === reason)) return this.outcomeAfter(question);
    if (decision) {
      const how = decision.outcome === "expired" ? "has expired" : "has already been answered";
      throw new ConclaveError("CONFLICT", `that question ${how}, so this answer was not used`);
    }
    if (value === undefined && run.result) return visibleResult(caller, run.result);
    if (!isOpen(run))
      throw new ConclaveError("CONFLICT", `the run that asked is ${run.status}, so this answer was not used`);
    await gateway.requireBudget(caller);

    const options = { by: nameOf(caller), reason, typed: true, traceparent, onChunk: visibleChunks(caller, onChunk) };
    const answer = (signal: Signal) =>
      gateway.app.runs.answer(question.id, value, { ...options, signal }).catch((error): Result => {
        if (error.code !== "INVALID_INPUT" || !run.result) throw error;
        const refused = error.message.replace("the answer does not fit: ", "");
        return { ...run.result, details: { ...run.result.details, refused } };
      });
    return this.call.admit(run, answer);
  }

  /** A repeated call gets its first Result, whose question the user may have answered since. */
  async upToDate(result: Result): Promise<Result> {
    const id = questionToUser(result)?.id;
    const question = id === undefined ? undefined : (await this.find(id)).question;
    return question?.decision ? this.outcomeAfter(question) : result;
  }

  /** The run's Result once it has got past a question that has ended. */
  private async outcomeAfter({ id, runId }: Question): Promise<Result> {
    const { gateway } = this;
    const { caller, signal } = this.call;
    for (;;) {
      const run = await gateway.record(runId, caller);
      const { result, status } = run;
      const isAsking = (result?.details as PausedDetails | undefined)?.questions?.some((each) => each.id === id);
      if (result && !(status === "paused" && isAsking)) return visibleResult(caller, result);
      if (status !== "running") {
        // The process that took the answer may have died, and `conclave mcp` wakes no runs.
        const resume = (stop: Signal) => gateway.app.runs.resume(runId, { signal: stop });
        const resumed = await gateway.admit(run, caller, resume).result;
        if (resumed.ok || resumed.error.code !== "CONFLICT" || !resumed.error.retryable) return resumed;
      }
      await sleep(POLL, undefined, { signal });
    }
  }
}
