import type { Call } from "../../protocol/call/call.js";
import { now } from "../../protocol/call/clock.js";
import { chainOf, runUsageOf } from "../../protocol/call/lineage.js";
import { usageOf } from "../../protocol/call/replies.js";
import type { Inspection } from "../../protocol/plugin/context.js";
import { readHandoff } from "../../protocol/plugin/handoffs.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Version } from "../lifecycle/version.js";
import { isGranted } from "./grants.js";
import { findJournal, recordingOf } from "./journal/journal.js";

/** What `ctx.inspect` tells a plugin of its run. It leaves out what concerns plugins that this one may not call. */
export async function inspect(
  call: Call | undefined,
  version: Version,
  registry: Pick<Registry, "coordinatorOf" | "pluginOf" | "store">,
): Promise<Inspection> {
  const none = { inputTokens: 0, outputTokens: 0 };
  if (!call) return { chain: [], usage: none, runUsage: none, effects: [] };
  const chain = chainOf(call).map(({ plugin, startedAt }) => {
    const coordinator = registry.coordinatorOf(plugin);
    return { plugin, startedAt, elapsed: now() - startedAt, ...(coordinator && { coordinator: { ...coordinator } }) };
  });
  const inherited = findJournal(call.run)?.effects(call) ?? [];
  const maySee = ({ plugin }: { plugin: string }) => isGranted(version, plugin, registry.pluginOf(plugin));
  const inspection: Inspection = {
    chain,
    usage: usageOf(call),
    runUsage: runUsageOf(call),
    effects: inherited.filter(maySee),
  };
  if (call.run.isRehearsal) inspection.isRehearsal = true;
  const others = call.run.conversation === undefined ? undefined : recordingOf(call.run)?.pendingBeside(call.run);
  if (!others) return inspection;
  const [all, handoff] = await Promise.all([others, registry.store().then((store) => readHandoff(store, call.run))]);
  const pending = all.filter(maySee);
  const said = handoff && maySee({ plugin: handoff.desk }) ? handoff.messages : [];
  return {
    ...inspection,
    ...(pending.length > 0 && { pending: structuredClone(pending) }),
    ...(said.length > 0 && { withStaff: said.map(({ role, content, at }) => ({ role, content, at })) }),
  };
}
