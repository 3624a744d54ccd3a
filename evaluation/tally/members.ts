import type { DebateDetails } from "../../agents/debate/details.js";
import { formatCell } from "../../plugins/report/format.js";
import type { ErrorData } from "../../protocol/errors.js";
import { entryOf } from "../statistics.js";
import type { EvaluatedRow } from "../types.js";

/** A debate's member that failed: on how many rows it was asked, and on how many of those it failed in any round. */
export type FailingMember = { name: string; asked: number; failed: number; firstError: ErrorData };

export function describeFailures({ name, asked, failed, firstError }: FailingMember): string {
  const rows =
    asked === 1 ? "the one row" : `${failed < asked ? formatCell(failed) : "each"} of the ${formatCell(asked)} rows`;
  return `member "${name}" failed on ${rows} that it was asked: ${firstError.message}`;
}

/** Counts the failures of a debate's members. The debate answers without them, so its score may not show them. */
export class MemberTally {
  private readonly members = new Map<string, { asked: number; failed: number; firstError?: ErrorData }>();

  constructor(private readonly isDebate: boolean) {}

  add(rows: EvaluatedRow[]): void {
    for (const { details, members, innerTurns = [] } of rows) {
      const { transcript = [] }: Partial<DebateDetails> = this.isDebate ? details : {};
      const turns = [...transcript, ...(members?.extraTurns ?? []), ...innerTurns];
      const errors = new Map<string, ErrorData | undefined>();
      for (const { member, error } of turns) errors.set(member, errors.get(member) ?? error);
      for (const [name, error] of errors) {
        const member = entryOf(this.members, name, () => ({ asked: 0, failed: 0, firstError: error }));
        member.asked++;
        if (error) member.failed++;
        member.firstError ??= error;
      }
    }
  }

  result(): FailingMember[] | undefined {
    const failing = [...this.members].flatMap(([name, { firstError, ...counts }]) =>
      firstError ? { name, ...counts, firstError } : [],
    );
    return failing.length ? failing : undefined;
  }
}
