import { readHandoff } from "../../protocol/plugin/handoffs.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Subject } from "./records.js";

/** Gives the desk that takes a message in place of `agent`, if people have the conversation. */
export type DeskFinder = (owner: Subject, agent: string) => Promise<string | undefined>;

export function deskFinder({ config, store }: { config: ActiveConfig; store(): Promise<Store> }): DeskFinder {
  return async (owner, agent) => {
    const record = owner.conversation === undefined ? undefined : await readHandoff(await store(), owner);
    // Another agent may be called in the conversation for another purpose, such as to draft the staff's reply.
    const isHeld = record?.isOpen && (agent === record.agent || agent === config.entry);
    return isHeld && config.plan.entries.get(record.desk)?.enabled ? record.desk : undefined;
  };
}
