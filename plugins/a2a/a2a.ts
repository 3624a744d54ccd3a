import { TaskState, taskStateToJSON } from "@a2a-js/sdk";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import { textOf } from "../../protocol/plugin/parts.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { size } from "../../protocol/settings/schemas.js";
import { text } from "../tools/program.js";
import { Connection } from "./connection.js";
import { Exchange, idFrom } from "./exchange.js";
import type { Standing } from "./progress.js";

/** Milliseconds between looks at a task that waits for its own staff. The time doubles from the first to the last. */
const [FIRST_LOOK, LAST_LOOK] = [1000, 15 * 60_000];

const httpUrl = z.url({ protocol: /^https?$/ });

const Config = z.strictObject({
  url: httpUrl.describe("The agent's address, or that of its card"),
  headers: z.record(z.string(), text).default({}),
  origins: z.array(httpUrl).default([]).describe("Other origins to which the card may point"),
  to: z.enum(["user", "staff"]).default("user").describe("Who answers the agent's questions"),
  maxSize: size.default(32 * 2 ** 20),
  proxy: httpUrl.optional(),
});

/** As a route, the agent has one context for each conversation. As a stage, member or tool, each call has its own. */
async function contextOf(ctx: Context): Promise<string | undefined> {
  if (ctx.conversation === undefined) return undefined;
  const { chain } = await ctx.inspect();
  const isRoute = chain.every(({ coordinator }) => !coordinator || coordinator.forwards);
  return isRoute ? idFrom(ctx.name, ctx.user, ctx.conversation) : undefined;
}

function failure({ state, value }: Standing, name: string): ConclaveError {
  const ending = taskStateToJSON(state).replace("TASK_STATE_", "").toLowerCase().replace("_", "-");
  const message = `the task of "${name}" ended as ${ending}${value ? `: ${textOf(value)}` : ""}`;
  const code = state === TaskState.TASK_STATE_AUTH_REQUIRED ? "PERMISSION_DENIED" : "PLUGIN_FAILED";
  return new ConclaveError(code, message, { retryable: false });
}

export default definePlugin({
  name: "a2a",
  description: "Gives a task to a remote agent, and gives its answer",
  config(scope) {
    scope.requireRecording();
    return Config;
  },
  defaults: { timeout: 300_000 },
  setup: (ctx) => new Connection(ctx),
  async execute(input, ctx) {
    const exchange = new Exchange(ctx);
    let task = await exchange.send(0, input, { contextId: await contextOf(ctx) });
    for (let turn = 1, looks = 0; task.state === TaskState.TASK_STATE_INPUT_REQUIRED; turn++) {
      const { taskId, contextId, value, isHeld } = task;
      if (isHeld) {
        await ctx.sleep(Math.min(FIRST_LOOK * 2 ** looks++, LAST_LOOK));
        task = await exchange.check(turn);
      } else {
        const answer = await ctx.question({ text: textOf(value) || "Please say more.", to: ctx.config.to });
        task = await exchange.send(turn, answer, { taskId, contextId });
      }
    }
    if (task.state !== TaskState.TASK_STATE_COMPLETED) throw failure(task, ctx.name);
    ctx.setDetails({ a2a: { taskId: task.taskId, contextId: task.contextId } });
    return task.value;
  },
});
