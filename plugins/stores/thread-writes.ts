// Writes cross to a store's thread as one flat list. Cloning an object copies its keys too, and takes three times as long.
import type { Space } from "../../protocol/plugin/store.js";
import type { Write } from "./backend.js";

const FIELDS = 7;

export function flatten(writes: Write[]): unknown[] {
  const list: unknown[] = [];
  for (const write of writes) {
    const { op, space } = write;
    if (op === "put") list.push(op, space, write.key, write.ifRevision, write.json, write.terms, write.vector);
    else if (op === "delete") list.push(op, space, write.key, write.ifRevision, null, null, null);
    else list.push(op, space, null, write.through, null, null, null);
  }
  return list;
}

export function unflatten(list: unknown[]): Write[] {
  const writes: Write[] = [];
  for (let at = 0; at < list.length; at += FIELDS) {
    const [op, space, key] = [list[at], list[at + 1] as Space, list[at + 2] as string];
    const revision = list[at + 3] as number | undefined;
    if (op === "put") {
      const [json, terms, vector] = list.slice(at + 4, at + FIELDS) as [string, string[]?, number[]?];
      writes.push({ op, space, key, ifRevision: revision, json, terms, vector });
    } else if (op === "delete") writes.push({ op, space, key, ifRevision: revision });
    else writes.push({ op: "clear", space, through: revision });
  }
  return writes;
}
