import { STORE } from "../../config/plan.js";
import type { Call } from "../../protocol/call/call.js";
import { now } from "../../protocol/call/clock.js";
import { chainOf, runUsageOf } from "../../protocol/call/lineage.js";
import { usageOf } from "../../protocol/call/replies.js";
import type { Run } from "../../protocol/call/run.js";
import type { Inspection, Unfinished } from "../../protocol/plugin/context.js";
import { readHandoff } from "../../protocol/plugin/handoffs.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Version } from "../lifecycle/version.js";
import { readUnfinished, short } from "../runs/unfinished/unfinished.js";
import { isGranted } from "./grants.js";
import { findJournal, recordingOf } from "./journal/journal.js";
import { detach, effectOf } from "./journal/steps.js";

type Plugins = Pick<Registry, "slots" | "coordinatorOf" | "pluginOf" | "store">;

/** A run reads these once, however many of its plugins ask. */
const unfinishedRuns = new WeakMap<Run, Promise<Unfinished[]>>();

/** What `ctx.inspect` tells a plugin of its run. It leaves out what concerns plugins that this one may not call. */
export async function inspect(call: Call | undefined, version: Version, registry: Plugins): Promise<Inspection> {
  const none = { inputTokens: 0, outputTokens: 0 };
  if (!call) return { chain: [], usage: none, runUsage: none, effects: [] };
  const chain = chainOf(call).map(({ plugin, startedAt }) => {
    const coordinator = registry.coordinatorOf(plugin);
    return { plugin, startedAt, elapsed: now() - startedAt, ...(coordinator && { coordinator: { ...coordinator } }) };
  });
  const inherited = (findJournal(call.run)?.inheritedBy(call) ?? []).map((outcome) => effectOf(detach(outcome)));
  const maySee = ({ plugin }: { plugin: string }) => isGranted(version, plugin, registry.pluginOf(plugin));
  const inspection: Inspection = {
    chain,
    usage: usageOf(call),
    runUsage: runUsageOf(call),
    effects: inherited.filter(maySee),
  };
  if (call.run.isRehearsal) inspection.isRehearsal = true;
  if (call.run.conversation === undefined) return inspection;
  return { ...inspection, ...(await inspectConversation(call, registry, maySee)) };
}

/** What went on in the conversation that is in no agent's memory. */
async function inspectConversation(
  call: Call,
  registry: Plugins,
  maySee: (about: { plugin: string }) => boolean,
): Promise<Pick<Inspection, "pending" | "unfinished" | "withStaff">> {
  const { run } = call;
  const recording = recordingOf(run);
  const visibleRuns = async () =>
    (await unfinishedBeside(run, registry))
      .map((other) => ({ ...other, effects: other.effects.filter(maySee) }))
      .filter(
        ({ agent, status, effects }) => effects.length || (status === "interrupted" && maySee({ plugin: agent })),
      );
  const visibleWaits = async () =>
    ((await recording?.pendingBeside(run)) ?? [])
      .filter(maySee)
      .map((wait) => ({ ...wait, request: short(wait.request) }));
  const visibleMessages = async () => {
    const handoff = recording && (await readHandoff(await registry.store(), run));
    const said = handoff && maySee({ plugin: handoff.desk }) ? handoff.messages : [];
    return said.map(({ role, content, at }) => ({ role, content, at }));
  };
  const read = () => Promise.all([visibleWaits(), visibleRuns(), visibleMessages()]);
  const seen = await (recording ? findJournal(run)?.decisions.observe(call, "inspect()", read) : read());
  const [pending = [], unfinished = [], withStaff = []] = seen ?? [];
  return {
    ...(pending.length > 0 && { pending: structuredClone(pending) }),
    ...(unfinished.length > 0 && { unfinished: structuredClone(unfinished) }),
    ...(withStaff.length > 0 && { withStaff: structuredClone(withStaff) }),
  };
}

async function unfinishedBeside(run: Run, registry: Plugins): Promise<Unfinished[]> {
  // A store that is blocked is private to this worker, and has no conversations.
  if (registry.slots.get(STORE)?.version.blockedBy) return [];
  let reading = unfinishedRuns.get(run);
  if (!reading) {
    reading =
      recordingOf(run)?.unfinishedBeside(run) ?? registry.store().then((store) => readUnfinished(store, run, registry));
    unfinishedRuns.set(run, reading);
    reading.catch(() => unfinishedRuns.delete(run));
  }
  return reading;
}
