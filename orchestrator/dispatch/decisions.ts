import type { Call } from "../../protocol/call/call.js";
import { mayBeRetried } from "../../protocol/call/lineage.js";
import { copyJson, type Json } from "../../protocol/json.js";
import { type Awaitable, andThen } from "../../protocol/util/awaitable.js";
import type { Version } from "../lifecycle/version.js";
import type { Mask } from "../runs/mask.js";
import { findJournal, journalOf } from "./journal/journal.js";

/** Keeps what `ctx.decide` has chosen, and gives it as a later try will get it. */
export function noteDecision(
  call: Call | undefined,
  version: Version,
  name: string,
  value: unknown,
  limit: number,
  mask: Mask | undefined,
): Awaitable<Json> {
  const copy = copyJson(value, "INVALID_OUTPUT", limit);
  const journal = call && (mayBeRetried(call) ? journalOf(call.run) : findJournal(call.run));
  if (!journal) return copy;
  return andThen(mask?.(copy) ?? copy, (masked) => {
    // A router decides in every run, and passes the user's message on as it is, so its choice waits for the next step.
    const isUrgent = !call.settled && !version.coordinator?.forwards;
    return journal.decisions.note(call, name, copyJson(masked, "INVALID_OUTPUT", limit), isUrgent) ?? masked;
  });
}
