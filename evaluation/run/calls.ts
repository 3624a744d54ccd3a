import type { DebateConfig } from "../../agents/debate/config.js";
import { STORE } from "../../config/plan.js";
import type { Conclave } from "../../orchestrator/conclave.js";
import type { TraceNode } from "../../orchestrator/runs/trace.js";
import type { ToolUse } from "../../plugins/scorers/scorer.js";
import type { Run } from "../../protocol/call/run.js";
import { isJsonObject } from "../../protocol/json.js";
import type { Dispose } from "../../protocol/plugin/context.js";
import type { SeenRequest } from "../../protocol/wire/message.js";
import type { Attempt } from "../types.js";

export type Request = SeenRequest & { isRejected: boolean };

export function requestsIn({ plugin: from, children }: TraceNode): Request[] {
  return children.flatMap((child) => {
    const { plugin: to, tool, input = null, error, duration } = child;
    const request = { from, to, tool, input, error, isRejected: error?.code === "REJECTED" || duration === undefined };
    return to === STORE ? [] : [request, ...requestsIn(child)];
  });
}

/** Takes the requests that a run has collected, which spares reading its trace back. */
export class RequestWatcher {
  private readonly runs = new Map<string, Set<Run>>();
  readonly dispose: Dispose;

  constructor(app: Conclave) {
    this.dispose = app.observe(({ from, run }) => {
      if (!from) this.runs.get(run.id)?.add(run);
    });
  }

  async during<T>(runId: string, work: () => Promise<T>): Promise<[T, Request[]]> {
    const launched = new Set<Run>();
    this.runs.set(runId, launched);
    const outcome = await work().finally(() => this.runs.delete(runId));
    const seen = [...launched].flatMap(({ requests = [] }) => requests);
    return [outcome, seen.map((request) => ({ ...request, isRejected: request.error?.code === "REJECTED" }))];
  }
}

/**
 * Makes a function that sums up a run's requests. A tool call is a request to an entry under `plugins`, or from a model
 * agent to another agent. Requests to models, and calls that were rejected, are not among them.
 */
export function callCounter(
  app: Conclave,
): (agent: string, requests: Request[]) => Pick<Attempt, "calls" | "toolCalls" | "innerTurns"> {
  const plugins = new Map(app.plugins().map((plugin) => [plugin.name, plugin]));
  const isToolCall = ({ from, to, input, isRejected }: Request) => {
    const isForModel = isJsonObject(input) && Array.isArray(input.messages ?? input.embed);
    return !isForModel && !isRejected && (plugins.get(to)?.kind === "plugin" || plugins.get(from)?.use === "agent");
  };
  const asToolUse = ({ to, tool, input }: Request): ToolUse => ({ name: tool ? `${to}.${tool}` : to, input });
  const isTurn = ({ from, to }: Request) => {
    const { use, config } = plugins.get(from) ?? {};
    return use === "debate" && (config as DebateConfig).members.includes(to);
  };
  return (agent, requests) => {
    const turns = requests.filter((request) => request.from !== agent && isTurn(request));
    return {
      calls: requests.filter(({ from }) => from === agent).length,
      toolCalls: requests.filter(isToolCall).map(asToolUse),
      innerTurns: turns.length ? turns.map(({ to, error }) => ({ member: to, error })) : undefined,
    };
  };
}
