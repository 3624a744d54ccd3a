import type { Run } from "../../../protocol/call/run.js";
import type { Json } from "../../../protocol/json.js";
import type { Effect, Result, Unfinished } from "../../../protocol/plugin/context.js";
import { contentOf } from "../../../protocol/plugin/parts.js";
import type { Store, Stored } from "../../../protocol/plugin/store.js";
import type { Mask } from "../mask.js";
import { asRun, RUNS, scan } from "../records.js";
import { type Plugins, readEffects } from "./effects.js";
import { unfinishedOf } from "./marks.js";

/** All this goes into each later prompt, so only the latest are told, and long values are cut. */
const MOST = { runs: 10, effects: 50, characters: 1000 };
/** Milliseconds after a run's end in which a worker may still record one of its effects. */
const LATE_STEPS = 60_000;

/** What the other runs of this run's conversation did before they stopped short, oldest first. */
export async function readUnfinished(store: Store, run: Run, plugins: Plugins): Promise<Unfinished[]> {
  const found: Unfinished[] = [];
  let room = MOST.effects;
  for await (const mark of scan(store, unfinishedOf(run), { limit: MOST.runs, newestFirst: true })) {
    if (mark.key === run.id && !mark.value) continue;
    const other = (mark.value as Unfinished | null) ?? (await fromRecord(store, run, mark, plugins));
    if (!other) continue;
    found.unshift({ ...other, effects: other.effects.slice(-room) });
    room -= other.effects.length;
    if (room <= 0 || found.length === MOST.runs) break;
  }
  return found;
}

/** A run that is not recorded leaves nothing else, so its mark holds what it did. */
export async function keepUnrecorded(store: Store, mask: Mask, run: Run, agent: string, input: Json, result: Result) {
  const status = !result.ok && result.error.code === "CANCELLED" ? "cancelled" : "failed";
  const effects = await Promise.all((run.effects ?? []).slice(-MOST.effects).map((each) => masked(each, mask)));
  await store.put(unfinishedOf(run), run.id, shortened({ agent, request: await mask(input), status, effects }) as Json);
}

async function masked(effect: Effect, mask: Mask): Promise<Effect> {
  const [plugin, input] = [effect.plugin, await mask(effect.input)];
  if ("output" in effect) return { plugin, input, output: await mask(effect.output) };
  return { plugin, input, error: { ...effect.error, message: await mask(effect.error.message) } };
}

/** Deletes the mark of a run that has nothing to tell. */
async function fromRecord(store: Store, run: Run, mark: Stored, plugins: Plugins): Promise<Unfinished | undefined> {
  const unmark = async () => void (await store.delete(unfinishedOf(run), mark.key, { ifRevision: mark.revision }));
  const stored = await store.get(RUNS, mark.key);
  const record = stored && asRun(stored);
  // A deleted run's id may have been taken by somebody else.
  if (!record || record.user !== run.user || record.conversation !== run.conversation) return unmark();
  if (record.status === "done") return unmark();
  // The reader has the conversation's turn, so no other run of it is really running.
  const status = record.status === "running" || record.status === "queued" ? "interrupted" : record.status;
  const effects = await readEffects(store, record, plugins);
  if (effects.length || status === "interrupted") {
    return shortened({ agent: record.agent, request: record.input, status, effects });
  }
  return Date.now() - (record.endedAt ?? 0) > LATE_STEPS ? unmark() : undefined;
}

function shortened({ request, effects, ...rest }: Unfinished): Unfinished {
  const shorten = (effect: Effect): Effect => ({
    ...effect,
    input: short(effect.input),
    ...("output" in effect && { output: short(effect.output) }),
  });
  return { ...rest, request: short(request), effects: effects.map(shorten) };
}

/** A value with placeholders for its files, and as the start of its text if it is long. */
export function short(value: Json): Json {
  const { content, parts } = contentOf(value);
  if (content.length <= MOST.characters) return parts ? content : value;
  // The last character may be half of a surrogate pair.
  return `${[...content.slice(0, MOST.characters)].slice(0, -1).join("")}…`;
}
