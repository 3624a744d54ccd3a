import { setTimeout as sleep } from "node:timers/promises";
import { STORE } from "../../../config/plan.js";
import type { Call } from "../../../protocol/call/call.js";
import { rootOf } from "../../../protocol/call/lineage.js";
import { ConclaveError } from "../../../protocol/errors.js";
import type { Json } from "../../../protocol/json.js";
import type { Step } from "../../../protocol/wire/step.js";
import { parentKey } from "../../dispatch/journal/keys.js";
import { hadInput } from "../../dispatch/journal/steps.js";
import type { Registry } from "../../lifecycle/registry.js";
import type { Definitions } from "../definitions.js";

/** How long a run must stand still before a held call is refused. A sandboxed caller needs a moment between its calls. */
const STILL_FOR = 250;

export interface UnreachedEffectsDeps {
  registry: Pick<Registry, "slots">;
  definitions: Pick<Definitions, "isRedefined">;
}

/**
 * The finished effects that a resumed run has not come back to yet. A changed definition can give one another key, as
 * when its stage is renamed, and the journal would then take it for a new call.
 */
export class UnreachedEffects {
  private readonly effects = new Map<string, Step>();
  /** For each call that an earlier attempt made, the effects at or below it. */
  private readonly below = new Map<string, Step[]>();
  private readonly held = new Set<Call>();
  private isRedefined: Promise<boolean> | undefined;

  constructor(
    private readonly deps: UnreachedEffectsDeps,
    steps: Step[],
    unfinished: string[],
  ) {
    for (const key of unfinished) this.below.set(key, []);
    for (const step of steps) {
      const isEffect = step.isEffect && !step.error && !this.mayRepeat(pluginOf(step));
      if (isEffect) this.effects.set(step.key, step);
      for (let key = step.key; key; key = parentKey(key)) {
        if (!this.below.has(key)) this.below.set(key, []);
        if (isEffect) this.below.get(key)?.push(step);
      }
    }
  }

  /** For a call that was answered from the record. */
  reach(key: string): void {
    for (const step of this.below.get(key) ?? []) this.effects.delete(step.key);
  }

  /** Holds a new call while it may be a finished effect under another key, and stops the run if nothing rules that out. */
  async admit(call: Call, key: string, input: Json): Promise<void> {
    const earlier = this.below.get(key);
    if (earlier) {
      // A worker watches the calls below its own, and the journal knows of an effect that lies inside middleware.
      const isRemote = this.deps.registry.slots.get(call.to)?.isRemote;
      for (const step of earlier) if (isRemote || pluginOf(step) === call.to) this.effects.delete(step.key);
      return;
    }
    if (this.effects.size === 0) return;
    this.isRedefined ??= this.deps.definitions.isRedefined(call.run.id);
    if (await this.isRedefined) await this.hold(call, input);
  }

  /** Another branch may still come back to the effect, so the call is refused only once the whole run stands still. */
  private async hold(call: Call, input: Json): Promise<void> {
    const root = rootOf(call);
    this.held.add(call);
    try {
      for (let effect = this.repeatedBy(call, input); effect && !call.settled; effect = this.repeatedBy(call, input)) {
        const [wasStill, left] = [this.isStill(root), this.effects.size];
        await sleep(STILL_FOR);
        if (wasStill && this.isStill(root) && left === this.effects.size) root.abort(refusal(effect));
      }
    } finally {
      this.held.delete(call);
    }
  }

  private repeatedBy(call: Call, input: Json): Step | undefined {
    const here = `${rootOf(call).key}/`;
    for (const step of this.effects.values()) {
      const isRenamed = !this.deps.registry.slots.has(pluginOf(step)) && hadInput(step, input);
      if (step.key.startsWith(here) && (step.path.includes(call.to) || isRenamed)) return step;
    }
    return undefined;
  }

  /** Whether all that this call is waiting for is held here. */
  private isStill(call: Call): boolean {
    const open = call.children?.filter((child) => !child.settled) ?? [];
    return this.held.has(call) || (open.length > 0 && open.every((child) => this.isStill(child)));
  }

  private mayRepeat(plugin: string): boolean {
    return plugin === STORE || this.deps.registry.slots.get(plugin)?.version.entry.idempotent === true;
  }
}

const pluginOf = ({ path }: Step): string => path.at(-1) as string;

function refusal(step: Step): ConclaveError {
  const plugin = pluginOf(step);
  const which = step.label && step.label !== plugin ? ` (${step.label})` : "";
  const message =
    `the changed definition could repeat the finished call to "${plugin}"${which}; give that call its earlier place ` +
    `and input and resume with --force, or set idempotent: true on "${plugin}" if it is safe to repeat`;
  return new ConclaveError("CONFLICT", message, { retryable: false });
}
