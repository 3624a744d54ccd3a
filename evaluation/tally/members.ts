import type { DebateDetails } from "../../agents/debate/details.js";
import { formatCell } from "../../plugins/report/format.js";
import { type ErrorData, isInterruption } from "../../protocol/errors.js";
import { entryOf } from "../statistics.js";
import type { EvaluatedRow, MemberCall } from "../types.js";

/** A debate's member that did not answer all its calls. `unanswered` counts the replies that held no answer. */
export type FailingMember = { name: string; calls: number; failed: number; unanswered: number; firstError?: ErrorData };

/** Fewer failures than this may be one passing fault, in a member that few rows reach. */
const ENOUGH_FAILURES = 3;

/** Whether the member fails the evaluation. `answers` counts the agent's, since a short file has few calls to judge by. */
export function isBroken({ calls, failed }: FailingMember, answers: number): boolean {
  return failed === calls && failed >= Math.min(ENOUGH_FAILURES, answers);
}

export function describeFailures({ name, calls, failed, unanswered, firstError }: FailingMember): string {
  const faults = [
    unanswered > 0 && `gave no answer to ${formatCell(unanswered)}`,
    failed > 0 && `failed on ${formatCell(failed)}`,
  ];
  const all = calls === 1 ? "1 call" : `${formatCell(calls)} calls`;
  const cause = firstError ? `: ${firstError.message}` : ".";
  return `member "${name}" ${faults.filter(Boolean).join(" and ")} of its ${all}${cause}`;
}

/** Counts the calls that a debate's members did not answer. The debate goes on without them, so its score may not show them. */
export class MemberTally {
  private readonly members = new Map<string, FailingMember>();

  constructor(private readonly isDebate: boolean) {}

  add(rows: EvaluatedRow[]): void {
    for (const { details, members, innerTurns = [] } of rows) {
      const { transcript = [] }: Partial<DebateDetails> = this.isDebate ? details : {};
      for (const turn of [...transcript, ...(members?.extraTurns ?? []), ...innerTurns]) this.count(turn);
    }
  }

  result(): FailingMember[] | undefined {
    const failing = [...this.members.values()].filter(({ failed, unanswered }) => failed + unanswered > 0);
    return failing.length ? failing : undefined;
  }

  private count({ member: name, answer, error }: MemberCall): void {
    if (error && isInterruption(error)) return;
    const member = entryOf(this.members, name, (): FailingMember => ({ name, calls: 0, failed: 0, unanswered: 0 }));
    member.calls++;
    if (error) member.failed++;
    else if (answer === null) member.unanswered++;
    member.firstError ??= error;
  }
}
