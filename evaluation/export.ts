import { Corrections } from "../agents/router/corrections/library.js";
import type { Conclave } from "../orchestrator/conclave.js";
import type { RunRecord } from "../orchestrator/runs/records.js";
import type { TraceNode } from "../orchestrator/runs/trace.js";
import type { ToolUse } from "../plugins/scorers/scorer.js";
import type { Json } from "../protocol/json.js";
import type { Wait } from "../protocol/plugin/waits.js";
import { callCounter, requestsIn } from "./run/calls.js";

/** A row for `evaluate`. `expected` is what the run gave, or a router's label as staff corrected it. */
export type ExportedCase = {
  run: string;
  /** `forget` finds an evaluation's copy of the row by this and `run`. */
  user: string | null;
  agent: string;
  input: Json;
  expected: Json;
  conversation: string | null;
  tools: ToolUse[];
  /** For each approval: what its call answered, or else whether it was approved. */
  approvals: (boolean | { output: Json })[];
  answers: Json[];
};

export interface ExportOptions {
  agent?: string;
  /** Only the messages that staff have corrected. */
  corrections?: boolean;
  /** The latest this many runs. The default is 1,000. */
  limit?: number;
}

/** Turns the runs that ended well into cases, oldest first. */
export async function* exportCases(app: Conclave, options: ExportOptions = {}): AsyncGenerator<ExportedCase> {
  const { agent, limit = 1000 } = options;
  const corrections = await new Corrections(app).list({ router: agent });
  if (options.corrections) {
    for (const { run, user, router, text, label } of corrections.slice(-(options.limit ?? corrections.length))) {
      yield {
        run,
        user: user ?? null,
        agent: router,
        input: text,
        expected: label,
        conversation: null,
        tools: [],
        approvals: [],
        answers: [],
      };
    }
    return;
  }
  const labels = new Map(corrections.map(({ id, label }) => [id, label]));
  const countCalls = callCounter(app);
  const { runs } = await app.runs.list({ status: "done", agents: agent === undefined ? undefined : [agent], limit });
  // A message that answered a question is among the answers of the run that asked.
  for (const run of runs.filter(({ answers }) => !answers).sort((a, b) => a.startedAt - b.startedAt)) {
    const decided = await app.runs.waitsOf(run.id);
    const trace = await app.runs.trace(run.id);
    yield {
      run: run.id,
      user: run.user ?? null,
      agent: run.agent,
      input: run.input,
      expected: labels.get(`${run.id}:${run.agent}`) ?? outcomeOf(app, run),
      conversation: run.conversation ? [run.user ?? [], run.conversation].flat().join("/") : null,
      tools: countCalls(run.agent, requestsIn(trace)).toolCalls,
      approvals: decided.filter(({ kind }) => kind === "approval").map((wait) => approvalCell(wait, trace)),
      answers: decided.flatMap(({ decision }) => (decision?.outcome === "answered" ? [decision.answer ?? null] : [])),
    };
  }
}

/** A row cannot hold an edit, and its yes would approve the call that staff had refused to make unchanged. */
function approvalCell({ id, decision }: Wait, trace: TraceNode): ExportedCase["approvals"][number] {
  if (decision?.approved !== true || decision.input !== undefined) return false;
  const output = callOf(id, trace)?.output;
  return output === undefined || { output };
}

function callOf(waitId: string, node: TraceNode): TraceNode | undefined {
  if (node.waits?.some(({ id }) => id === waitId)) return node;
  return node.children.map((child) => callOf(waitId, child)).find(Boolean);
}

function outcomeOf(app: Conclave, { agent, result }: RunRecord): Json {
  if (!result?.ok) return null;
  const { by, label = null } = result.details;
  return app.plugin(agent)?.use !== "router" ? result.output : by === "fallback" ? null : label;
}
