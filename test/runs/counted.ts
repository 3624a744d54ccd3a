import { start } from "../support.js";

/** A recording app that lists the calls that really ran. */
export function counted(agents: Record<string, any>, top = {}) {
  const calls: string[] = [];
  const wrap = ([name, use]: [string, any]) => [
    name,
    typeof use === "function" ? (input: unknown, ctx: any) => calls.push(name) && use(input, ctx) : use,
  ];
  return start({ record: true, ...top, agents: Object.fromEntries(Object.entries(agents).map(wrap)) }).then((app) =>
    Object.assign(app, { calls }),
  );
}
