import type { ErrorData } from "../../protocol/errors.js";
import type { Json, JsonObject } from "../../protocol/json.js";
import type { Usage } from "../../protocol/plugin/context.js";
import type { Wait } from "../../protocol/plugin/waits.js";
import type { Step } from "../../protocol/wire/step.js";
import { ROOT_KEY } from "../dispatch/journal/keys.js";
import type { OpenCall } from "./open-calls.js";
import type { RunRecord } from "./records.js";
import { type StoredWait, shown } from "./waits/ledger.js";
import { waitIdOf } from "./waits/run-waits.js";

/** One call of a recorded run, with the calls that it made. Times are in milliseconds. */
export type TraceNode = {
  plugin: string;
  label?: string;
  /** The short name, when the call was for `<plugin>.<tool>`. */
  tool?: string;
  startedAt: number;
  /** Absent for a call that has not finished. */
  duration?: number;
  input?: Json;
  output?: Json;
  error?: ErrorData;
  details?: JsonObject;
  usage?: Usage;
  /** Its approval, and the questions and sleeps of its plugin, with who decided what. */
  waits?: Wait[];
  children: TraceNode[];
};

export function buildTrace(record: RunRecord, steps: Step[], waits: StoredWait[], open: OpenCall[] = []): TraceNode {
  const { agent, startedAt, endedAt, input, result } = record;
  const root: TraceNode = { plugin: agent, startedAt, input, children: [] };
  if (result) {
    const outcome = result.ok ? { output: result.output } : { error: result.error };
    Object.assign(root, outcome, {
      details: result.details,
      usage: result.usage,
      duration: (endedAt ?? startedAt) - startedAt,
    });
  }

  // The latest try of each key, which is where the calls that start next belong.
  const latest = new Map([[ROOT_KEY, root]]);
  const place = (key: string, path: string[], node: TraceNode): TraceNode => {
    const parentKey = key.slice(0, Math.max(0, key.lastIndexOf("/"))) || ROOT_KEY;
    const unfinished = { plugin: path.at(-2) ?? "", startedAt: node.startedAt, children: [] };
    const parent = latest.get(parentKey) ?? place(parentKey, path.slice(0, -1), unfinished);
    // A caller that a crash cut short was recorded only when it was resumed, after its first callees.
    const known = latest.get(key);
    if (known && known.duration === undefined) return Object.assign(known, node, { children: known.children });
    parent.children.push(node);
    latest.set(key, node);
    return node;
  };
  // A call that ended in a later attempt is shown by its step alone.
  const ended = new Map(steps.map(({ key, startedAt }) => [key, startedAt]));
  const unended = new Map(open.map((call) => [call.key, call]));
  const others = [...unended.values()].filter(({ key, startedAt }) => startedAt > (ended.get(key) ?? 0) + 1);
  const calls: (OpenCall & Partial<Step>)[] = [...steps, ...others];
  const inOrder = calls.sort((a, b) => a.startedAt - b.startedAt || a.path.length - b.path.length);
  for (const { key, path, spent, label, tool, startedAt, duration, input, output, error, details } of inOrder) {
    const step = { label, tool, startedAt, duration, input, output, error, details };
    const { inputTokens = 0, outputTokens = 0, cost } = spent ?? {};
    const usage = spent && { inputTokens, outputTokens, cost: cost || undefined };
    place(key, path, { plugin: path.at(-1) ?? "", ...step, usage, children: [] });
  }
  for (const wait of waits) {
    const { id, call, plugin, label, createdAt } = wait;
    // Format 1 kept no key with an approval, but made its id from one.
    const key = call?.key ?? [...latest.keys()].find((each) => waitIdOf(record.id, each) === id);
    const waiting = { plugin, label, startedAt: createdAt, children: [] };
    const node = latest.get(key ?? "") ?? place(key ?? id, call?.path ?? [], waiting);
    node.waits = [...(node.waits ?? []), shown(wait)];
  }
  return root;
}
