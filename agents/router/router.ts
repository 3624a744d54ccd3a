import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type Json } from "../../protocol/json.js";
import { isMultipart, textOf as wordsOf } from "../../protocol/plugin/parts.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { subjectService } from "../../protocol/plugin/waits.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import { type RouterConfig, routerConfig } from "./config.js";
import { consult } from "./consult.js";
import { type ConversationState, recall, remember } from "./conversation.js";
import { Delivery } from "./delivery.js";
import { suppliesId } from "./follow-up.js";
import { type Decision, Routes } from "./routes.js";

type Routed = Decision & { agent: string };

export default definePlugin<Json, Json, RouterConfig, Routes>({
  name: "router",
  description: "Sends each message to the agent that should answer it",
  coordinator: { forwards: true, usesStore: true },
  defaults: { timeout: Infinity, startTimeout: 600_000, warm: true },
  config: routerConfig,

  async setup(ctx) {
    const { examples, routes } = ctx.config;
    const learns = examples?.length || Object.values(routes).some((route) => route.examples?.length);
    const learnt = new Routes(ctx.config, learns ? await (await import("./examples.js")).learn(ctx) : undefined);
    ctx.provide(subjectService(ctx.name), {
      async leaves(text: string, agent: string) {
        const { sure, decision } = await learnt.read(text, { agent, label: agent }, ctx);
        return sure && decision.agent !== agent && decision.by !== "fallback" && !suppliesId(text);
      },
    });
    return learnt;
  },

  async execute(input, ctx) {
    const { field, model } = ctx.config;
    const text = textOf(input, field);
    const state: ConversationState = ctx.conversation !== undefined || ctx.history ? await recall(ctx) : {};
    const choose = async (): Promise<Routed> => {
      const read = ctx.self.read(text, state.active, ctx);
      const classification = read instanceof Promise ? await read : read;
      const choice =
        classification.sure || model === undefined
          ? classification.decision
          : await consult(model, text, classification, state, ctx);
      if (choice.agent !== null) return choice as Routed;
      ctx.setDetails(choice);
      throw unrouted(choice, ctx.name);
    };
    // A resumed run keeps its route even if the examples have changed, unless the route was removed from the config.
    const earlier = await ctx.decide("route", choose);
    const decision = ctx.self.has(earlier.agent) ? earlier : await choose();
    ctx.setDetails(decision);

    const delivery = new Delivery(input, state.history, ctx);
    const output = await delivery.to(decision.agent);
    // A fallback that answered because an agent failed does not become the active route.
    const agent = delivery.usedFallback ? decision.agent : (delivery.path.at(-1) as string);
    const label = agent === decision.agent && decision.by !== "fallback" ? decision.label : agent;
    if (ctx.conversation !== undefined)
      await remember({ agent, label }, state, isMultipart(input) ? input : text, output, ctx);
    else if (ctx.history || agent !== decision.agent || decision.by === "model") {
      ctx.self.activeRoutes.note({ agent, label }, ctx, input, output);
    }
    return output;
  },
});

function textOf(input: Json, field: string): string {
  if (typeof input === "string") return input;
  if (typeof input === "number") return String(input);
  if (isMultipart(input)) return wordsOf(input);
  const fields = isJsonObject(input) ? input : {};
  const key = Object.hasOwn(fields, field)
    ? field
    : Object.keys(fields).find((each) => each.toLowerCase() === field.toLowerCase());
  const text = key === undefined ? undefined : fields[key];
  if (typeof text === "string" || typeof text === "number") return String(text);
  // A debate sends this shape to its members in later rounds, and to its judge.
  if (key === undefined && fields.question != null) return textOf(fields.question, field);
  const hint = key === undefined ? didYouMean(field, Object.keys(fields)) : "";
  throw new ConclaveError(
    "INVALID_INPUT",
    `a router takes text, or an object with text in "${field}" (its "field" setting)${hint}`,
  );
}

function unrouted({ label, confidence }: Decision, router: string): ConclaveError {
  const best = label === null ? "" : ` (the best guess is "${label}", with confidence ${confidence.toFixed(2)})`;
  return new ConclaveError("NOT_FOUND", `no route takes this message${best}, and "${router}" has no fallback`);
}
