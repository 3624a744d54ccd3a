import { readHandoff, runOfConversation } from "../../protocol/plugin/handoffs.js";
import type { Store } from "../../protocol/plugin/store.js";
import { asRun, RUNS, type RunRecord } from "./records.js";

/** The run for which a desk made this conversation. No listing of the conversation has it. The caller checks its user. */
export async function openingRun(store: Store, conversation: string | undefined): Promise<RunRecord | undefined> {
  const id = conversation && runOfConversation(conversation);
  const stored = id && (await store.get(RUNS, id));
  const run = stored ? asRun(stored) : undefined;
  if (!run || run.conversation !== undefined) return undefined;
  return (await readHandoff(store, { user: run.user, conversation })) && run;
}
