import { userInfo } from "node:os";
import type { Decision, Wait, WaitPage } from "../index.js";
import { oneLine, table } from "./print.js";

const AGES = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

/** Who decides at a terminal. A container's user may have no name. */
export function loginName(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    return undefined;
  }
}

export function waitTable({ waits, total, next }: WaitPage, isDecided: boolean): string {
  const rows = waits.map((wait) => [
    ...[wait.id, wait.kind, wait.agent, wait.user ?? "", wait.conversation ?? ""],
    ...(wait.decision ? [subjectOf(wait), decisionNote(wait.decision)] : [age(wait.createdAt), subjectOf(wait)]),
  ]);
  const head = ["ID", "KIND", "AGENT", "USER", "CONVERSATION", ...(isDecided ? ["FOR", "DECISION"] : ["AGE", "FOR"])];
  return `${table(head, rows)}\n${waits.length} of ${total}${next ? oneLine(`; more with --after ${next}`, 1000) : ""}`;
}

/** A line for a trace. */
export function waitNote(wait: Wait): string {
  return `${wait.kind}: ${subjectOf(wait)}, ${wait.decision ? decisionNote(wait.decision) : "pending"}`;
}

function subjectOf(wait: Wait): string {
  if (wait.kind === "timer") return `until ${new Date(wait.dueAt).toISOString()}`;
  if (wait.erasedAt) {
    const failure = wait.kind === "approval" && wait.decision?.approved && !wait.succeeded && "had not succeeded";
    const notes = ["deleted", failure, wait.idempotencyKey && `key ${oneLine(wait.idempotencyKey, 1000)}`];
    return `${wait.plugin} (${notes.filter(Boolean).join("; ")})`;
  }
  return wait.kind === "question" ? oneLine(wait.text, 60) : `${wait.plugin} ${oneLine(wait.input, 60)}`;
}

function decisionNote({ outcome, by, at, reason, input, answer }: Decision): string {
  const parts = [
    outcome,
    answer !== undefined && oneLine(answer, 60),
    input !== undefined && `as ${oneLine(input, 60)}`,
    by && `by ${oneLine(by, 60)}`,
    `at ${new Date(at).toISOString()}`,
    reason && `(${oneLine(reason, 200)})`,
  ];
  return parts.filter(Boolean).join(" ");
}

export function age(since: number): string {
  const elapsed = Date.now() - since;
  const [unit, length] = AGES.find(([, each]) => elapsed >= each) ?? ["s", 1000];
  return `${Math.max(0, Math.floor(elapsed / length))}${unit}`;
}
