import { ConclaveError } from "../../protocol/errors.js";
import { type Awaitable, andThen } from "../../protocol/util/awaitable.js";
import { namedOption } from "./clarify.js";
import { consult } from "./consult.js";
import type { ConversationState, Pending } from "./conversation.js";
import { type Decision, decide } from "./decision.js";
import { messageOf } from "./input.js";
import type { Message } from "./mail/message.js";
import type { Classification, RouterContext } from "./routes.js";

/** Throws if nobody takes the message, and the customer is not to be asked. */
export function choose(message: Message, state: ConversationState, ctx: RouterContext): Awaitable<Decision> {
  const chosen = andThen(ctx.self.read(message, state.active, ctx), (read) => cascade(message, read, state, ctx));
  return andThen(chosen, (choice) => requireRoute(choice, ctx));
}

/** An answer to the router's question comes first, then the rules and the classifier, then a question or the model. */
function cascade(
  message: Message,
  classification: Classification,
  state: ConversationState,
  ctx: RouterContext,
): Awaitable<Decision> {
  if (state.pending) return answered(message, classification, state.pending, state, ctx);
  const { offered, ranking } = classification;
  if (!offered) return settle(message.withContext ?? message.written, classification, state, ctx);
  return { ...decide({ agent: null, label: ranking[0]?.label ?? null }, "question", ranking), offered };
}

function settle(
  text: string,
  classification: Classification,
  state: ConversationState,
  ctx: RouterContext,
): Awaitable<Decision> {
  const { model } = ctx.config;
  if (classification.sure || model === undefined) return classification.decision;
  return consult(model, text, classification, state, ctx);
}

/** The customer is never asked twice: an answer that names no option is routed together with the first message. */
async function answered(
  answer: Message,
  alone: Classification,
  { input, offered }: Pending,
  state: ConversationState,
  ctx: RouterContext,
): Promise<Decision> {
  const clarified = messageOf(input, ctx.config.field).written;
  const named = namedOption(answer.written, offered, ctx.config);
  if (named && ctx.self.has(named.agent)) return { ...decide(named, "answer", offered), clarified };
  if (named === null) return { ...ctx.self.defaultDecision(offered), clarified };
  if (alone.sure && alone.decision.by !== "conversation") {
    const isOffered = offered.some(({ agent }) => agent === alone.decision.agent);
    // An answer that is clearly for another desk is a new request.
    return isOffered ? { ...alone.decision, by: "answer", clarified } : alone.decision;
  }
  const written = `${clarified}\n${answer.written}`;
  const together = await ctx.self.read({ unquoted: [], written }, undefined, ctx);
  return { ...(await settle(written, together, state, ctx)), clarified };
}

function requireRoute(choice: Decision, ctx: RouterContext): Decision {
  const { agent, offered, label, confidence } = choice;
  if (agent !== null || offered) return choice;
  ctx.setDetails(choice);
  const best = label === null ? "" : ` (the best guess is "${label}", with confidence ${confidence.toFixed(2)})`;
  throw new ConclaveError("NOT_FOUND", `no route takes this message${best}, and "${ctx.name}" has no fallback`);
}
