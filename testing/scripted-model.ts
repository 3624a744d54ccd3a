import { ConclaveError } from "../protocol/errors.js";
import type { Context, Spend } from "../protocol/plugin/context.js";
import type { ModelReply, ModelRequest } from "../protocol/plugin/model.js";

export type ScriptedReply = {
  text?: string;
  reasoning?: string;
  /** `input` is written as JSON. `arguments` is sent as it is, so it may be malformed. */
  toolCalls?: { name: string; input?: unknown; arguments?: string; id?: string }[];
  usage?: Omit<Spend, "steps">;
};

/** A text or a reply to give, an error to throw, or a function of the request that gives one of them. */
export type ScriptStep = Scripted | ((request: ModelRequest) => Scripted | Promise<Scripted>);
type Scripted = string | ScriptedReply | Error;

export interface ScriptedModel {
  readonly defaults: { idempotent: true };
  /** Every request so far, in order. */
  readonly requests: ModelRequest[];
  /** Throws if a step was not used, or a request came after the last one. */
  assertDone(): void;
  execute(request: ModelRequest, ctx: Context): Promise<ModelReply>;
}

/** A model plugin that answers each request with the next step of the script. */
export function scriptedModel(script: ScriptStep[]): ScriptedModel {
  const requests: ModelRequest[] = [];
  const mismatch = () => `the scripted model has ${script.length} step(s), but got ${requests.length} request(s)`;
  return {
    defaults: { idempotent: true },
    requests,
    assertDone() {
      if (requests.length !== script.length) throw new Error(mismatch());
    },
    async execute(request, ctx) {
      if (!request.counted) ctx.addUsage({ steps: 1 });
      ctx.signal.throwIfAborted();
      const number = requests.push(request);
      const step = script[number - 1];
      if (step === undefined) throw new ConclaveError("PLUGIN_FAILED", mismatch());
      const scripted = typeof step === "function" ? await step(request) : step;
      if (scripted instanceof Error) throw scripted;

      const { text = "", reasoning, toolCalls, usage } = typeof scripted === "string" ? { text: scripted } : scripted;
      if (ctx.streaming && reasoning) await ctx.write({ type: "reasoning", text: reasoning });
      if (ctx.streaming && text) for (const word of text.split(/(?<=\s)/)) await ctx.write(word);
      if (usage) ctx.addUsage(usage);
      return {
        text,
        reasoning,
        toolCalls: toolCalls?.map(({ name, input = {}, ...call }, i) => ({
          id: `call_${number}_${i}`,
          name,
          arguments: JSON.stringify(input),
          ...call,
        })),
      };
    },
  };
}
