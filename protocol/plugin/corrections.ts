import type { ServiceClient } from "./context.js";
import type { Space, Store } from "./store.js";

/** The label that staff gave to the message of a run. It outlives the run, but not its user or its conversation. */
export type Correction = {
  /** `<run id>:<router>`. */
  id: string;
  run: string;
  router: string;
  /** What the customer wrote, without markup, signature or quoted mail. */
  text: string;
  label: string;
  /** The label that the router gave. */
  was: string | null;
  user?: string;
  conversation?: string;
  /** Who corrected it, and when, in milliseconds since the epoch. */
  by?: string;
  at: number;
};

export const CORRECTIONS: Space = ["corrections"];
const CHANGES: Space = ["corrections-changed"];

/** Tells every process that shares the store to read the corrections again. */
export async function announceCorrections(store: Pick<ServiceClient<Store>, "put">): Promise<void> {
  await store.put(CHANGES, "last", Date.now());
}

/** Changes with each announcement, and is 0 before the first. */
export async function correctionsRevision(store: Pick<ServiceClient<Store>, "get">): Promise<number> {
  return (await store.get(CHANGES, "last"))?.revision ?? 0;
}
