import type { Call } from "../../protocol/call/call.js";
import { isJsonObject, type Json } from "../../protocol/json.js";
import type { ModelRequest } from "../../protocol/plugin/model.js";
import { inputContent, outputContent } from "./content.js";
import {
  type Attributes,
  type Ending,
  formatTraceparent,
  type Host,
  type Opening,
  type PluginFacts,
  parseTraceparent,
  type Tracer,
} from "./tracer.js";

type Naming = Omit<Opening, "start">;

const OPERATION = "gen_ai.operation.name";

/** Gives each call a span under the GenAI conventions. Its callees inherit `traceparent`, and NATS carries it. */
export function spanObserver(host: Host, tracer: Tracer, withContent: boolean): (call: Call, payload: Json) => void {
  return (call, payload) => {
    const plugin = host.plugin(call.to);
    if (!plugin || call.run.isReplay) return;
    const { name, kind, attributes } = nameOf(call, payload, plugin);
    Object.assign(attributes, {
      "gen_ai.conversation.id": call.run.conversation,
      "conclave.run.id": call.run.id,
      "conclave.plugin": call.to,
      "conclave.isolation": plugin.isolation,
      "conclave.group": plugin.group,
      "conclave.step": call.request.step,
    });
    const span = tracer.start(
      { name, kind, attributes, start: call.clock.startedAt },
      parseTraceparent(call.traceparent),
    );
    call.enterSpan(formatTraceparent(span.context));
    const { end } = span;
    if (!end) return;

    const operation = attributes[OPERATION] as string | undefined;
    // Now, since the callee may change its payload.
    const input = withContent && inputContent(operation, payload);
    call.onSettle(() => {
      const ending = outcomeOf(call, operation, plugin.state);
      if (input) Object.assign(ending.attributes, input, call.error ? {} : outputContent(operation, call.output));
      // An error's message may quote the input.
      if (withContent && ending.failure) ending.failure = call.error?.message;
      end(ending);
    });
  };
}

function nameOf({ to, request: { operation, upstream } }: Call, payload: Json, plugin: PluginFacts): Naming {
  // Its sender has made the GenAI span, and a second would count the tokens twice.
  if (upstream) return { name: `serve ${to}`, kind: "SERVER", attributes: {} };
  const kind = plugin.state === "remote" ? "CLIENT" : "INTERNAL";
  if (operation?.kind === "service") return { name: `${operation.name} ${operation.method}`, kind, attributes: {} };
  if (operation?.kind === "event") return { name: `process ${operation.name}`, kind, attributes: {} };
  if (plugin.kind === "agent") {
    return { name: `invoke_agent ${to}`, kind, attributes: { [OPERATION]: "invoke_agent", "gen_ai.agent.name": to } };
  }
  const forModel = operation ? undefined : modelCall(to, payload, plugin);
  if (forModel) return forModel;
  const tool = operation ? `${to}.${operation.name}` : to;
  return { name: `execute_tool ${tool}`, kind, attributes: { [OPERATION]: "execute_tool", "gen_ai.tool.name": tool } };
}

/** Any plugin can be a model, so a call to one is known by the shape of its request. */
function modelCall(to: string, payload: Json, { use, config }: PluginFacts): Naming | undefined {
  if (!isJsonObject(payload)) return undefined;
  const { messages, embed } = payload;
  const isChat = Array.isArray(messages) && messages.every((message) => isJsonObject(message) && message.role);
  if (!isChat && !Array.isArray(embed)) return undefined;
  const operation = isChat ? "chat" : "embeddings";
  const configured: unknown = Object(config)[isChat ? "model" : "embeddingModel"];
  const model = typeof configured === "string" ? configured : to;
  const { temperature, maxTokens } = payload as Partial<ModelRequest>;
  const attributes = {
    [OPERATION]: operation,
    "gen_ai.provider.name": use === "openai-compatible" ? "openai" : to,
    "gen_ai.request.model": model,
    "gen_ai.request.temperature": typeof temperature === "number" ? temperature : undefined,
    "gen_ai.request.max_tokens": typeof maxTokens === "number" ? maxTokens : undefined,
  };
  return { name: `${operation} ${model}`, kind: "CLIENT", attributes };
}

function outcomeOf(call: Call, operation: string | undefined, state: string): Ending {
  const { startedAt } = call.clock;
  const { error, spent, runningAt, endedAt: end = startedAt } = call;
  const attributes: Attributes = {
    "conclave.wait_ms": runningAt && state !== "remote" ? runningAt - startedAt : undefined,
  };
  // A step that a resumed run reads from its journal has used no tokens this time.
  if (spent && operation && runningAt) {
    attributes["gen_ai.usage.input_tokens"] = spent.inputTokens;
    attributes["gen_ai.usage.output_tokens"] = spent.outputTokens;
  }
  if (error?.code === "PAUSED") return { end, attributes: { ...attributes, "conclave.paused": true } };
  return { end, attributes: { ...attributes, "error.type": error?.code }, failure: error?.code };
}
