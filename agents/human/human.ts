import { z } from "zod";
import {
  conversationOfRun,
  HANDED_OVER,
  HANDOFF_QUEUE,
  type HandoffRecord,
  type QueuedHandoff,
  updateHandoff,
  withMessage,
} from "../../protocol/plugin/handoffs.js";
import { contentOf } from "../../protocol/plugin/parts.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import type { Store } from "../../protocol/plugin/store.js";

const text = z.string().min(1);

const REPLY = "I have passed this to a person, who will reply here.";
const REFERENCE = "{conversation}";

/** For a customer with no user and no conversation. Only this reference in their chat's history shows which is theirs. */
function withReference(reply: string | undefined): string {
  if (reply === undefined) return `${REPLY} Your reference is ${REFERENCE}.`;
  // The configured reply may be in any language, so no words are added to it.
  return reply.includes(REFERENCE) ? reply : `${reply} (${REFERENCE})`;
}

export default definePlugin({
  name: "human",
  description: "Hands the conversation to a person. Say why",
  defaults: { idempotent: true },
  config(scope) {
    scope.requireRecording();
    return z.strictObject({
      reply: text.optional().describe("Said at the handoff, with its id in place of {conversation}"),
      waiting: text.default("Your message has been passed on.").describe("Said to each message until the release"),
    });
  },

  async execute(input, ctx) {
    const { user, runId, conversation = conversationOfRun(runId), name: desk, caller } = ctx;
    const { chain, isRehearsal } = await ctx.inspect();
    const isUnnamed = user === undefined && ctx.conversation === undefined && !isRehearsal;
    const template = isUnnamed ? withReference(ctx.config.reply) : (ctx.config.reply ?? REPLY);
    const reply = template.replaceAll(REFERENCE, () => conversation);
    if (ctx.conversation === undefined && isRehearsal) {
      ctx.setDetails({ human: true });
      return reply;
    }
    const store = ctx.service<Store>("store");
    const [{ content }, at] = [contentOf(input), Date.now()];
    // A model that calls the desk as a tool sends its own words, and not the user's.
    const isTool = chain.some(({ coordinator }) => coordinator?.converses);

    const open = async (earlier: HandoffRecord | undefined): Promise<HandoffRecord> => {
      const agent = chain[0]?.plugin ?? desk;
      const queued: QueuedHandoff = { conversation, ...(user !== undefined && { user }), agent, desk };
      // The queue is written first, so that a kill never leaves a conversation with people who cannot see it.
      if (!isRehearsal) await store.put(HANDOFF_QUEUE, runId, queued);
      return {
        ...{ isOpen: true, agent, desk, runId, since: at, waitingSince: at },
        ...{ from: caller || undefined, reason: isTool ? content : undefined, messages: earlier?.messages ?? [] },
      };
    };
    let announced: string | undefined;
    const change = async (earlier: HandoffRecord | undefined) => {
      // A resumed run must not undo a release that came after its first attempt.
      const isKnown = earlier?.runId === runId || earlier?.messages.some(({ id }) => id === runId);
      const current = earlier && (earlier.isOpen || isKnown) ? earlier : await open(earlier);
      const event = current.runId === runId ? "handoff.opened" : "handoff.message";
      // The event is stored before the record is, so that a kill never leaves a handoff that nobody hears of.
      if (current.isOpen && event !== announced) await ctx.announce(event, { desk, runId });
      announced = event;
      return isTool ? current : withMessage(current, runId, { role: "user", content, at });
    };
    const record = await updateHandoff(store, { user, conversation }, change);

    const isNew = record.runId === runId;
    if (caller) await ctx.state.set(HANDED_OVER, true);
    ctx.setDetails({ human: true, conversation });
    return isNew ? reply : ctx.config.waiting;
  },
});
