import { ConclaveError } from "../../../protocol/errors.js";
import type { Json, JsonObject } from "../../../protocol/json.js";
import type { Store } from "../../../protocol/plugin/store.js";
import type { Outcome, Step } from "../../../protocol/wire/step.js";
import { digest } from "../../dispatch/journal/keys.js";
import type { Recorded } from "../../dispatch/journal/recording.js";
import { maskedFields } from "../../dispatch/journal/steps.js";
import type { Mask } from "../mask.js";
import { cancelledIn, type OpenCall } from "../open-calls.js";
import { scan, stepsOf, unfinishedIn } from "../records.js";
import { isSmall, RunValues, readOutcomes } from "../values/run-values.js";
import type { StoredStep } from "../values/spaces.js";

/** Begins the key of a decision that is kept among the unfinished calls. No call's key begins with it. */
const DECISION = "#";

/** `unfinished` has the keys of the calls that a pause cut short. */
type Stored = Recorded & { unfinished: string[] };

/** A run's steps, in the order that they were written, each with its whole input and output. */
export async function readSteps(store: Store, runId: string): Promise<Step[]> {
  return (await readOutcomes(store, runId)).map(({ step }) => step);
}

/** One run's steps in the store. Writes are fenced by the number of the attempt, so a former owner overwrites nothing. */
export class StepLog {
  private values: RunValues | undefined;

  constructor(
    private readonly openStore: () => Promise<Store>,
    private readonly mask: Mask,
    private readonly runId: string,
    /** Absent on a worker whose caller is of a release that does not send it. */
    private readonly attempt: number | undefined,
  ) {}

  async read(): Promise<Stored> {
    const store = await this.openStore();
    const recorded: Stored = { outcomes: [], decisions: {}, unfinished: [] };
    let latest = 0;
    for (const { id, step } of await readOutcomes(store, this.runId)) {
      const { attempt = latest } = step;
      // The attempt that took over never saw a failure that a former owner wrote late, so it handled none.
      if (attempt < latest && step.error) continue;
      latest = Math.max(latest, attempt);
      recorded.outcomes.push({ id, step, isStored: true });
      Object.assign(recorded.decisions, step.decisions);
    }
    const standing: JsonObject = {};
    for await (const { key, value } of scan(store, unfinishedIn(this.runId))) {
      const isDecision = key.startsWith(DECISION);
      if (!isDecision) recorded.unfinished.push(key);
      Object.assign(isDecision ? standing : recorded.decisions, value);
    }
    // Any other value of such a decision came from a try that had ended, and was never acted on.
    Object.assign(recorded.decisions, standing);
    return recorded;
  }

  /** `confirm` throws if this process has lost the run. It is asked before each try. */
  async write(outcome: Outcome, confirm?: () => Promise<void> | undefined): Promise<void> {
    const store = await this.openStore();
    const masked = this.mask.isOn() ? await maskedFields(outcome, this.mask) : undefined;
    const step = masked ? { ...outcome.step, ...masked } : outcome.step;
    if (isSmall(step)) return await this.put(store, outcome, masked, confirm);
    this.values ??= new RunValues(store, this.runId);
    await this.values.write(step, (packed) => this.put(store, outcome, { ...masked, ...packed }, confirm));
  }

  private async put(
    store: Store,
    { id, step }: Outcome,
    fields: Partial<StoredStep> | undefined,
    confirm: (() => Promise<void> | undefined) | undefined,
  ): Promise<void> {
    const [space, { attempt }] = [stepsOf(this.runId), this];
    for (let ifRevision = 0; ; ) {
      const confirming = confirm?.();
      if (confirming) await confirming;
      if ((await store.put(space, id, { ...step, ...fields, attempt } as Json, { ifRevision })) !== null) return;
      const stored = await store.get(space, id);
      if (((stored?.value as Step | undefined)?.attempt ?? 0) > (attempt ?? Infinity)) {
        throw new ConclaveError("CONFLICT", "another process has taken over the run");
      }
      ifRevision = stored?.revision ?? 0;
    }
  }

  async writeCancelled(call: OpenCall): Promise<void> {
    const effect = call.effect && { ...call.effect, input: await this.mask(call.effect.input) };
    await (await this.openStore()).put(cancelledIn(this.runId), call.key, { ...call, effect } as Json);
  }

  /** Stores a decision that cannot wait for a step. The first value stands, so a former owner replaces none. */
  async writeDecision(key: string, value: Json): Promise<Json> {
    const [store, space, id] = [await this.openStore(), unfinishedIn(this.runId), DECISION + digest(key)];
    if ((await store.put(space, id, { [key]: value }, { ifRevision: 0 })) !== null) return value;
    const first = await store.get(space, id);
    return first ? ((first.value as JsonObject)[key] as Json) : value;
  }

  /** Notes a call that a pause or a cancellation left unfinished, with the decisions that no step has carried yet. */
  async writeUnfinished(key: string, decisions: JsonObject | undefined): Promise<void> {
    const [store, space] = [await this.openStore(), unfinishedIn(this.runId)];
    const earlier = (await store.get(space, key))?.value as JsonObject | undefined;
    await store.put(space, key, { ...earlier, ...decisions });
  }
}
