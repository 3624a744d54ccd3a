import type { Archive } from "../../orchestrator/runs/archive.js";
import type { ApproveOptions } from "../../orchestrator/runs/waits/decisions.js";
import { cellItems, cellText, cellValue } from "../../plugins/scorers/cells.js";
import { failure } from "../../protocol/call/replies.js";
import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import type { Result } from "../../protocol/plugin/context.js";
import { type Approval, questionReply, type Wait } from "../../protocol/plugin/waits.js";
import { yesOrNo } from "../verdicts.js";

/** What a row has for its run's waits. */
export type Replies = {
  approvals?: Json;
  answers?: Json;
  isConversation?: boolean;
  /** Gives the output of an approved call whose row has none, or undefined to have the call made. */
  standIn?(approval: Approval): Json | undefined;
};

/** An agent that asks for ever, and is always approved, must still end. */
const MAX_WAITS = 100;
const BY = "eval";

/** Decides a paused run's waits from its row until the run ends. A wait that the row does not decide fails it. */
export async function answerWaits(
  runs: Archive,
  paused: Result,
  replies: Replies,
  signal: AbortSignal,
): Promise<Result> {
  let result = paused;
  while (!result.ok && result.error.code === "PAUSED") {
    const { runId, usage, details } = result;
    const waits = await runs.waitsOf(runId);
    const pending = waits.filter(({ decision }) => !decision);
    const wait = pending.find(({ kind }) => kind !== "timer") ?? pending[0];
    if (!wait) return result;
    const nth = waits.filter(({ kind, decision }) => decision && kind === wait.kind).length;
    const answer = cellItems(replies.answers ?? null)[nth];
    const verdict = wait.kind === "approval" ? verdictOf(wait, replies, nth) : undefined;
    const question = replies.isConversation ? questionReply(result) : undefined;
    try {
      if (waits.length > MAX_WAITS) throw new ConclaveError("PAUSED", `the run waited more than ${MAX_WAITS} times`);
      if (verdict) result = await runs.approve(wait.id, { ...verdict, by: BY, signal });
      else if (wait.kind === "question" && answer !== undefined) {
        result = await runs.answer(wait.id, answer, { typed: true, by: BY, signal });
      } else if (question !== undefined) {
        // The conversation's next row is the answer.
        return { runId, ok: true, output: question, details, usage };
      } else throw new ConclaveError("PAUSED", undecided(wait));
    } catch (error) {
      return { ...failure(runId, ConclaveError.from(error)), usage, details };
    }
  }
  return result;
}

function verdictOf(approval: Approval, replies: Replies, nth: number): ApproveOptions | undefined {
  const entry = entryFor(approval, replies.approvals ?? null, nth);
  if (hasOutput(entry)) return { output: entry.output };
  const isApproved = yesOrNo(entry);
  if (isApproved === undefined) return undefined;
  return isApproved ? { output: replies.standIn?.(approval) } : { reject: true };
}

const hasOutput = (entry: Json): entry is JsonObject => isJsonObject(entry) && Object.hasOwn(entry, "output");

/** A cell decides all approvals alike, or lists the decisions in order, or gives them by tool. */
function entryFor({ plugin, tool, label }: Approval, cell: Json, nth: number): Json {
  const value = cellValue(cell);
  if (Array.isArray(value)) return value[nth] ?? null;
  if (!isJsonObject(value) || Object.hasOwn(value, "output")) return value;
  const name = [`${plugin}.${tool}`, tool, label, plugin].find((each) => each && Object.hasOwn(value, each));
  return value[name ?? ""] ?? null;
}

function undecided(wait: Wait): string {
  if (wait.kind === "timer") return `"${wait.plugin}" sleeps again and again, and an evaluation cannot wait for it`;
  if (wait.kind === "question") return `the row has no answer to "${cellText(wait.text)}"; see --answer-field`;
  return `the row has no yes or no for the approval of "${wait.label ?? wait.plugin}"; see --approve-field`;
}
