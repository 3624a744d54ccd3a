import { ConclaveError } from "../../../protocol/errors.js";
import type { Json, JsonObject } from "../../../protocol/json.js";
import { announceCorrections, CORRECTIONS, type Correction } from "../../../protocol/plugin/corrections.js";
import type { Store } from "../../../protocol/plugin/store.js";
import { didYouMean } from "../../../protocol/settings/suggest.js";
import { headOf } from "../../loop/text.js";
import type { Decision } from "../routes.js";
import { type Profile, ROUTERS, readCorrections } from "./records.js";

type TracedCall = { plugin: string; input?: Json; details?: JsonObject; children: TracedCall[] };

/** What corrections need of a `Conclave`. */
export interface RecordedRuns {
  store(): Promise<Store>;
  runs: {
    get(id: string): Promise<{ user?: string; conversation?: string }>;
    trace(id: string): Promise<TracedCall>;
  };
}

export type CorrectOptions = {
  /** Which router, if the run passed through several. By default, the first that has the label. */
  router?: string;
  /** Who corrects it. */
  by?: string;
};

const MAX_TEXT = 2000;

/** The labels that staff have given to runs. Every router that shares the store learns from them. */
export class Corrections {
  constructor(private readonly app: RecordedRuns) {}

  /** Says what label a recorded run should have had. It replaces an earlier correction of that run. */
  async add(run: string, label: string, { router, by }: CorrectOptions = {}): Promise<Correction> {
    const { user, conversation } = await this.app.runs.get(run);
    const routed = await this.routedIn(run, router);
    // The package's entry point leads here, and a program with no router need not load these.
    const [{ foldLabel }, { messageOf }] = await Promise.all([import("../config.js"), import("../input.js")]);
    const isMeant = (each: string) => foldLabel(each) === foldLabel(String(label).trim());
    const found = routed.find(({ labels }) => labels.some(isMeant));
    if (!found) {
      const hint = didYouMean(
        String(label),
        routed.flatMap(({ labels }) => labels),
      );
      throw new ConclaveError("INVALID_INPUT", `"${routed[0]?.plugin}" has no label or route "${label}"${hint}`);
    }
    const { label: was = null, clarified } = (found.details ?? {}) as Partial<Decision>;
    const message = messageOf(found.input ?? "", found.field);
    const text = headOf(clarified ?? message.withContext ?? message.written, MAX_TEXT).trim();
    if (text === "") throw new ConclaveError("INVALID_INPUT", `run ${run} has no text to learn from`);
    const id = `${run}:${found.plugin}`;
    const known = found.labels.find(isMeant) as string;
    const correction = {
      id,
      run,
      router: found.plugin,
      text,
      label: known,
      was,
      user,
      conversation,
      by,
      at: Date.now(),
    };
    const store = await this.app.store();
    await store.put(CORRECTIONS, id, JSON.parse(JSON.stringify(correction)));
    await announceCorrections(store);
    return correction;
  }

  /** Oldest first. */
  async list({ router }: { router?: string } = {}): Promise<Correction[]> {
    return readCorrections(await this.app.store(), router);
  }

  /** Removes a correction by its id, or all those of a run by the run's. */
  async remove(id: string): Promise<void> {
    const found = (await this.list()).filter((each) => each.id === id || each.run === id);
    if (found.length === 0) throw new ConclaveError("NOT_FOUND", `there is no correction "${id}"`);
    const store = await this.app.store();
    for (const each of found) await store.delete(CORRECTIONS, each.id);
    await announceCorrections(store);
  }

  /** What a correction for this router may say: the labels of its examples, and the names of its desks. */
  async labels(router: string): Promise<string[]> {
    const profile = await this.profileOf(router);
    if (!profile) throw new ConclaveError("NOT_FOUND", `no router "${router}" has started with this store`);
    return profile.labels;
  }

  private async profileOf(name: string): Promise<Profile | undefined> {
    return (await (await this.app.store()).get(ROUTERS, name))?.value as Profile | undefined;
  }

  /** The first call to each router in a run, outermost first. */
  private async routedIn(run: string, router: string | undefined): Promise<(TracedCall & Profile)[]> {
    const calls = [await this.app.runs.trace(run)];
    const seen = new Set<string>();
    const routed = [];
    for (const call of calls) {
      calls.push(...call.children);
      if (seen.has(call.plugin) || call.plugin !== (router ?? call.plugin) || call.input === undefined) continue;
      seen.add(call.plugin);
      const profile = await this.profileOf(call.plugin);
      if (profile) routed.push({ ...call, ...profile });
    }
    if (routed.length > 0) return routed;
    throw new ConclaveError("INVALID_INPUT", `run ${run} did not pass through ${router ? `"${router}"` : "a router"}`);
  }
}
