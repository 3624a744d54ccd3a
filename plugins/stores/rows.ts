import type { Stored } from "../../protocol/store.js";
import { type Entry, spaceOf } from "./entry.js";

/** A record as the SQL stores select it. The key is JSON text, as no database takes NUL or half a surrogate pair. */
export type Row = [key: string, value: string, revision: number | string];

export type FoundRow<Match> = [...Row, path: string, match: Match];

export function storedOf([key, value, revision]: Row): Stored {
  return { key: JSON.parse(key), value: JSON.parse(value), revision: Number(revision) };
}

export function entryOf([key, json, revision, path]: FoundRow<unknown>, terms?: string[]): Entry {
  return { space: spaceOf(path), key: JSON.parse(key), json, revision: Number(revision), terms };
}
