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
  /** What other processes reported of the calls that failed there, by the key of that call. */
  private readonly remote = new Map<string, Outcome[]>();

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

  /** The answer for a caller that has tried this key `tries` times already: each handled failure, then the success. */
  find(key: string, tries: number): Outcome | undefined {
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
    return this.remote.get(key);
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
