import { randomUUID } from "node:crypto";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import type { Step } from "../../../protocol/wire/step.js";
import { digest } from "../../dispatch/journal/keys.js";
import type { Subject } from "../records.js";
import { isLarge, namesIn, type Packed } from "./packing.js";

/** A step as it is stored. If it is `packed`, its input and output are `Packed`. */
export type StoredStep = Step & { packed?: true };

export function namesInStep({ packed, input, output }: StoredStep): string[] {
  return packed ? [...namesIn(input as Packed), ...namesIn(output as Packed | undefined)] : [];
}

/** The runs of one user's conversation share their pieces. Any other run has its own, which are deleted with it. */
export function homeOf({ id, user, conversation }: Subject & { id: string }): Space {
  return conversation ? ["v", digest(JSON.stringify([user ?? "", conversation]))] : ["run", id, "v"];
}

/** Large pieces, such as images, lie apart and never go into a bundle. */
export const largeIn = (home: Space): Space => [...home, "large"];
export const spaceOf = (home: Space, name: string): Space => (isLarge(name) ? largeIn(home) : home);
export const bundlesIn = (home: Space): Space => [...home, "bundles"];

/**
 * Has a record for each sweep that is under way, and `SWEPT`, which each sweep gives a new value at its end. A
 * conversation that has nothing here has no pieces.
 */
export const sweepsIn = (home: Space): Space => [...home, "sweeps"];
export const SWEPT = "swept";

/** Whether the sweep that began at this time died with its process. */
export const isAbandoned = (startedAt: unknown): boolean => Date.now() - (startedAt as number) > 3_600_000;

/** A text that changes with every sweep of a conversation's pieces. It is undefined while one is under way. */
export async function lastSweep(store: Store, home: Space): Promise<string | undefined> {
  const records = await store.list(sweepsIn(home));
  if (records.length === 0) {
    await store.put(sweepsIn(home), SWEPT, randomUUID(), { ifRevision: 0 });
    return lastSweep(store, home);
  }
  const isQuiet = records.every(({ key, value }) => key === SWEPT || isAbandoned(value));
  return isQuiet ? records.map(({ value }) => value).join() : undefined;
}
