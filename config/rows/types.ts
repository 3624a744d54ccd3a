import type { JsonObject } from "../../protocol/json.js";

/** `line` is where the row starts in the file, from 1. */
export type Row = { line: number; values: JsonObject } | { line: number; error: string };

/** A file's lines, in batches. Passing batches between generators costs far less than passing single lines. */
export type Lines = AsyncIterable<string[]>;
