import type { Stored } from "../../protocol/plugin/store.js";
import { type Entry, spaceOf } from "./entry.js";
import type { Scored } from "./search.js";

/** A record as a backend gives it. The key is JSON text, as no database takes NUL or half a surrogate pair. */
export type Row = [key: string, value: string, revision: number | string];

/** A search result: a row followed by its terms joined by spaces, or by its vector's similarity. */
export type FoundRow = [...Row, path: string, match: string | number];

export function storedOf([key, value, revision]: Row): Stored {
  return { key: JSON.parse(key), value: JSON.parse(value), revision: Number(revision) };
}

export function rowOf({ key, value, revision }: Stored): Row {
  return [JSON.stringify(key), JSON.stringify(value), revision];
}

export function entryOf([key, json, revision, path]: FoundRow, terms?: string[]): Entry {
  return { space: spaceOf(path), key: JSON.parse(key), json, revision: Number(revision), terms };
}

export function matchOf(row: FoundRow): Entry {
  return entryOf(row, String(row[4]).split(" "));
}

export function neighbourOf(row: FoundRow): Scored {
  return { entry: entryOf(row), score: Number(row[4]) };
}
