import type { Outcome } from "../../../protocol/wire/step.js";
import { parentKey } from "./keys.js";

/** The finished calls that a run may need again: those read from its record, and those below a call that may be retried. */
export class Outcomes {
  private readonly byKey = new Map<string, Outcome[]>();
  /** Effects are listed under each of their ancestors' keys, and stay when `remove` takes their answers. */
  private readonly effects = new Map<string, Map<string, Outcome>>();
  /** The effects that are yet to be listed. Most runs never ask for them. */
  private readonly unlisted: Outcome[] = [];
  private readonly stale = new Map<string, Outcome[]>();
  /** What other processes reported of the calls that failed or are under way there, by the key of that call. */
  private readonly remote = new Map<string, Outcome[]>();
  /** What this process's sender knew from an earlier try. Part of it may be for a further process. */
  private adopted: Outcome[] | undefined;

  add(outcome: Outcome): void {
    const { key } = outcome.step;
    const tries = this.byKey.get(key);
    this.byKey.set(key, tries ? [...tries.filter(({ id }) => id !== outcome.id), outcome] : [outcome]);
    if (outcome.isStale) this.markStale(outcome);
    this.addEffect(outcome);
  }

  addRemote(key: string, outcomes: Outcome[], hasFailed: boolean): void {
    if (hasFailed) this.remote.set(key, outcomes);
    else this.remote.delete(key);
    for (const outcome of outcomes) this.addEffect(outcome);
  }

  addReported(key: string, outcomes: Outcome[]): void {
    const reported = this.remote.get(key) ?? [];
    this.remote.set(key, reported);
    for (const outcome of outcomes) {
      reported.push(outcome);
      this.addEffect(outcome);
    }
  }

  adopt(outcomes: Outcome[]): void {
    this.adopted = outcomes;
    for (const outcome of outcomes) this.add(outcome);
  }

  /** The answer for a caller that has tried this key `tries` times already: each handled failure, then the success. */
  find(key: string, tries: number): Outcome | undefined {
    if (this.byKey.size === 0) return undefined;
    const standing = this.byKey.get(key)?.filter(({ step }) => !step.isOpen);
    return standing && (standing.filter(({ step }) => step.error)[tries] ?? standing.find(({ step }) => !step.error));
  }

  last(key: string): Outcome | undefined {
    return this.byKey.get(key)?.at(-1);
  }

  remove(outcomes: Outcome[]): void {
    for (const { step } of outcomes) this.byKey.delete(step.key);
  }

  /** Marks an answer to be asked for anew, should its caller be retried. */
  markStale(outcome: Outcome): void {
    const parent = parentKey(outcome.step.key);
    outcome.isStale = true;
    if (!this.stale.get(parent)?.push(outcome)) this.stale.set(parent, [outcome]);
  }

  takeStale(parent: string): Outcome[] {
    const outcomes = this.stale.get(parent) ?? [];
    this.stale.delete(parent);
    for (const outcome of outcomes) outcome.isStale = undefined;
    return outcomes;
  }

  effectsBelow(key: string): Outcome[] {
    for (const outcome of this.unlisted.splice(0)) this.list(outcome);
    return [...(this.effects.get(key)?.values() ?? [])];
  }

  reportedFor(key: string): Outcome[] | undefined {
    if (!this.adopted && !this.remote.has(key)) return undefined;
    const adopted = this.adopted?.filter(({ step }) => step.key.startsWith(`${key}/`)) ?? [];
    const latest = new Map([...adopted, ...(this.remote.get(key) ?? [])].map((outcome) => [outcome.id, outcome]));
    return latest.size > 0 ? [...latest.values()] : undefined;
  }

  /** All that a retry of this call would need. */
  below(key: string): Outcome[] {
    const held = [...this.byKey.values(), ...this.remote.values()].flat();
    return [...new Set([...held.filter(({ step }) => step.key.startsWith(`${key}/`)), ...this.effectsBelow(key)])];
  }

  private addEffect(outcome: Outcome): void {
    if (outcome.step.isEffect) this.unlisted.push(outcome);
  }

  private list(outcome: Outcome): void {
    const { key } = outcome.step;
    for (let above = parentKey(key); above; above = parentKey(above)) {
      this.effects.set(above, (this.effects.get(above) ?? new Map()).set(key, outcome));
    }
  }
}
