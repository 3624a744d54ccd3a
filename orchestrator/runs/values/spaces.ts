import type { Space, Store } from "../../../protocol/plugin/store.js";
import type { Step } from "../../../protocol/wire/step.js";
import { digest } from "../../dispatch/journal/keys.js";
import type { Subject } from "../records.js";

/** A step as it is stored. If it is `packed`, its input and output refer to pieces. */
export type StoredStep = Step & { packed?: true };

/** The runs of one user's conversation share their pieces. Any other run has its own, which are deleted with it. */
export function piecesOf({ id, user, conversation }: Subject & { id: string }): Space {
  return conversation ? ["v", digest(JSON.stringify([user ?? "", conversation]))] : ["run", id, "v"];
}

/** Has a record for each sweep of shared pieces that is under way, and `SWEPT`, which each sweep rewrites at its end. */
export const sweepsOf = (pieces: Space): Space => [...pieces, "sweeps"];
export const SWEPT = "swept";

/** A value that changes with every sweep of these pieces. It is undefined while one is under way. */
export async function lastSweep(store: Store, pieces: Space): Promise<number | undefined> {
  const records = await store.list(sweepsOf(pieces), { limit: 2 });
  return records.some(({ key }) => key !== SWEPT) ? undefined : (records[0]?.revision ?? 0);
}
