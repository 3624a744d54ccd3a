import type { ServiceClient } from "../../../protocol/plugin/context.js";
import { CORRECTIONS, type Correction } from "../../../protocol/plugin/corrections.js";
import type { Space, Store } from "../../../protocol/plugin/store.js";

/** Each router keeps a `Profile` here under its name, so that a process which does not run it can take corrections. */
export const ROUTERS: Space = ["routers"];

export type Profile = { field: string; labels: string[] };

const PAGE = 500;

/** Oldest first. */
export async function readCorrections(
  store: Pick<ServiceClient<Store>, "list">,
  router?: string,
): Promise<Correction[]> {
  const all: Correction[] = [];
  for (let after: number | undefined; ; ) {
    const page = await store.list(CORRECTIONS, { after, limit: PAGE });
    all.push(...page.map(({ value }) => value as Correction));
    if (page.length < PAGE) return all.filter((each) => each.router === (router ?? each.router));
    after = page.at(-1)?.revision;
  }
}
