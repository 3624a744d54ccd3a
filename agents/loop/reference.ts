import type { Context } from "../../protocol/plugin/context.js";
import { conversationOfRun, hasHandedOver } from "../../protocol/plugin/handoffs.js";
import type { ModelMessage } from "../../protocol/plugin/model.js";
import { asText } from "./text.js";

/**
 * What to add to an answer that has left out the reference in a desk's reply. A chat that names no conversation finds
 * its way back to the staff by that reference. It has no words, as the model may be writing in any language.
 */
export async function missingReference(answer: string, messages: ModelMessage[], ctx: Context): Promise<string> {
  const reference = conversationOfRun(ctx.runId);
  const isMissing = !answer.includes(reference) && messages.some(({ content }) => asText(content).includes(reference));
  return isMissing && hasHandedOver(await ctx.state.shared()) ? ` (${reference})` : "";
}
