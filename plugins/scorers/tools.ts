import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type Json } from "../../protocol/json.js";
import { cellItems, cellText, cellValue } from "./cells.js";
import { hasFields } from "./fields.js";
import type { PureScorer, ToolUse } from "./scorer.js";

const config = z.strictObject({
  ordered: z.boolean().default(true),
  extra: z.boolean().default(false),
  ignore: z.array(z.string()).default([]),
});

type Wanted = { name: string; input?: Json };

function readCall(item: Json): Wanted {
  const call = cellValue(item);
  if (typeof call === "string") return { name: call.trim() };
  if (isJsonObject(call) && typeof call.name === "string") {
    const input = call.input ?? call.arguments;
    return { name: call.name, input: call.arguments === undefined ? input : cellValue(call.arguments) };
  }
  throw new ConclaveError("INVALID_INPUT", `an expected call is a name or { name, input }, not ${cellText(item)}`);
}

const isCalled = ({ name }: Wanted, wanted: string) => name === wanted || name.endsWith(`.${wanted}`);
const meets = (call: ToolUse, { name, input }: Wanted) =>
  isCalled(call, name) && (input === undefined || hasFields(call.input, input));

function missingInOrder(calls: ToolUse[], wanted: Wanted[]): Wanted[] {
  let next = 0;
  return wanted.filter((each) => {
    const at = calls.findIndex((call, i) => i >= next && meets(call, each));
    if (at >= 0) next = at + 1;
    return at < 0;
  });
}

/** A loose expectation gives up its call to a stricter one, if it can have another (bipartite matching). */
function missingInAnyOrder(calls: ToolUse[], wanted: Wanted[]): Wanted[] {
  const holders: Wanted[] = [];
  const assign = (each: Wanted, tried: Set<number>): boolean =>
    calls.some((call, i) => {
      if (tried.has(i) || !meets(call, each)) return false;
      tried.add(i);
      const holder = holders[i];
      if (holder && !assign(holder, tried)) return false;
      holders[i] = each;
      return true;
    });
  return wanted.filter((each) => !assign(each, new Set()));
}

export default {
  description: "Passes if the agent made the expected tool calls",
  config,
  execute({ toolCalls, expected }, { config: { ordered, extra, ignore } }) {
    const counts = (call: Wanted) => !ignore.some((name) => isCalled(call, name));
    const [calls, wanted] = [toolCalls.filter(counts), cellItems(expected).map(readCall).filter(counts)];
    const missing = (ordered ? missingInOrder : missingInAnyOrder)(calls, wanted);
    const found = wanted.length - missing.length;
    const total = Math.max(wanted.length, extra ? 0 : calls.length);
    if (found === total) return true;
    const names = (list: Wanted[]) => list.map(({ name }) => name).join(", ") || "nothing";
    const lack = missing.length ? `; no call matched ${names(missing)}` : `; expected ${names(wanted)}`;
    return { pass: false, score: found / total, reason: `called ${names(calls)}${lack}` };
  },
} satisfies PureScorer<z.output<typeof config>>;
