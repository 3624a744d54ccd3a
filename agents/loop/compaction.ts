import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type {
  CompactReply,
  CompactRequest,
  ModelMessage,
  ModelReply,
  ModelRequest,
} from "../../protocol/plugin/model.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { pluginName } from "../../protocol/settings/schemas.js";
import { asText, cut } from "./text.js";

const MAX_RESULT_LENGTH = 2000;

const keepSetting = z.int().nonnegative().optional();

/** Drops the oldest turns. A `keep` below the limit drops several at once, which spares a provider's prompt cache. */
export const slidingWindow = definePlugin({
  config: z.strictObject({ keep: keepSetting }),
  execute: ({ keep }: CompactRequest, { config }): CompactReply => ({ keep: Math.min(keep, config.keep ?? keep) }),
});

export const summary = noteTaker(
  "Write one summary of the notes and the conversation, for an assistant who will carry on without seeing either. " +
    "Keep what the user wants, what was decided and done, what is still open, and exact names and numbers.",
);

export const keyFacts = noteTaker(
  "List the facts from the notes and the conversation that an assistant will still need, one to a line after '- ': " +
    "names, numbers, preferences, decisions and promises. Where a fact has changed, keep only the new one.",
);

/** Has a model fold the oldest turns into the notes. */
function noteTaker(task: string) {
  return definePlugin({
    config: (scope) =>
      z.strictObject({
        model: pluginName(scope).optional(),
        instructions: z.string().default(`${task} Use the user's language and at most 300 words.`),
        keep: keepSetting,
      }),
    defaults: { timeout: Number.POSITIVE_INFINITY },
    async execute({ turns, notes, keep: most, model }: CompactRequest, ctx): Promise<CompactReply> {
      const { config } = ctx;
      // Making room for several turns saves asking the model after each one.
      const keep = Math.min(most, config.keep ?? Math.ceil(most / 2));
      const conversation = turns.slice(0, turns.length - keep).flatMap((turn) => turn.flatMap(toLines));
      const request: ModelRequest = {
        messages: [
          { role: "system", content: config.instructions },
          { role: "user", content: JSON.stringify({ notes, conversation }) },
        ],
        counted: true,
      };
      ctx.addUsage({ steps: 1 });
      const { text } = await ctx.request<ModelReply>(config.model ?? model, request, { decision: true });
      if (!text?.trim()) throw new ConclaveError("INVALID_OUTPUT", "the model wrote no notes");
      return { keep, notes: text.trim() };
    },
  });
}

function toLines(message: ModelMessage): string[] {
  if (message.role === "tool") return [`${message.name} gave: ${cut(asText(message.content), MAX_RESULT_LENGTH)}`];
  const calls = (message.role === "assistant" && message.toolCalls) || [];
  const said = message.content ? [`${message.role}: ${message.content}`] : [];
  return [...said, ...calls.map((call) => `assistant called ${call.name} with ${call.arguments}`)];
}
