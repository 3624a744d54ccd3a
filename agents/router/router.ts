import type { Json } from "../../protocol/json.js";
import { isMultipart } from "../../protocol/plugin/parts.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { subjectService } from "../../protocol/plugin/waits.js";
import type { ActiveRoute } from "./active-routes.js";
import { choose } from "./choose.js";
import { questionFor } from "./clarify.js";
import { type RouterConfig, routerConfig } from "./config.js";
import { type ConversationState, historyOf, recall, remember, turnOf } from "./conversation.js";
import { Trainer } from "./corrections/trainer.js";
import type { Decision } from "./decision.js";
import { Delivery } from "./delivery.js";
import { suppliesId } from "./follow-up.js";
import { messageOf } from "./input.js";
import { readMessage } from "./mail/message.js";
import { Routes } from "./routes.js";

export default definePlugin<Json, Json, RouterConfig, Routes>({
  name: "router",
  description: "Sends each message to the agent that should answer it",
  coordinator: { forwards: true, usesStore: true },
  defaults: { timeout: Infinity, startTimeout: 600_000, warm: true },
  config: routerConfig,

  async setup(ctx) {
    const routes = new Routes(ctx.config, await Trainer.start(ctx));
    ctx.provide(subjectService(ctx.name), {
      async leaves(text: string, agent: string) {
        const message = readMessage(text);
        const { sure, decision } = await routes.read(message, { agent, label: agent }, ctx);
        return sure && decision.agent !== agent && decision.by !== "fallback" && !suppliesId(message.written);
      },
    });
    return routes;
  },

  async execute(input, ctx) {
    const message = messageOf(input, ctx.config.field);
    const said = isMultipart(input) ? input : message.text;
    const state: ConversationState = ctx.conversation !== undefined || ctx.history ? await recall(ctx) : {};
    // A resumed run keeps its route even if the examples have changed, unless the route was removed from the config.
    const earlier = await ctx.decide("route", () => choose(message, state, ctx));
    const decision =
      earlier.agent === null || ctx.self.has(earlier.agent) ? earlier : await choose(message, state, ctx);
    ctx.setDetails(decision);

    if (decision.agent === null) {
      const { offered = [] } = decision;
      const question = questionFor(offered, ctx.config);
      if (ctx.conversation !== undefined)
        await remember({ ...state, pending: { input, offered } }, turnOf(said, question), ctx);
      await ctx.write(question);
      return question;
    }

    // After a question, the agent gets the first message as its input, and the answer at the end of its history.
    const asked = decision.clarified === undefined ? undefined : state.pending;
    const history = asked && [
      ...((await historyOf(state, ctx)) ?? []),
      { role: "user" as const, content: message.text },
    ];
    const delivery = new Delivery(asked ? asked.input : input, () => history ?? historyOf(state, ctx), ctx);
    const output = await delivery.to(decision.agent, history).catch(async (error) => {
      // What the customer says while the run waits is for the desk that has their request.
      if (error.code === "PAUSED" && ctx.conversation !== undefined && !ctx.resuming)
        await remember({ active: routeOf(decision, delivery), transcript: state.transcript }, [], ctx);
      throw error;
    });
    const active = routeOf(decision, delivery);
    if (ctx.conversation !== undefined) {
      await remember({ active, transcript: state.transcript }, turnOf(said, output), ctx);
    } else if (ctx.history || active.agent !== decision.agent || decision.by === "model") {
      ctx.self.activeRoutes.note(active, ctx, input, output);
    }
    return output;
  },
});

/** A fallback that answered because an agent failed does not become the active route. */
function routeOf(decision: Decision, { path, usedFallback }: Delivery): ActiveRoute {
  const agent = path.at(usedFallback ? 0 : -1) as string;
  return { agent, label: agent === decision.agent && decision.by !== "fallback" ? decision.label : agent };
}
