// Cuts a value's JSON text into pieces that are named by their content, so that what values share is stored once.
import type { Json } from "../../../protocol/json.js";
import { digest } from "../../dispatch/journal/keys.js";

/** JSON text in parts. A string is text as it stands, and an array has the names of pieces. */
export type Packed = (string | string[])[];

/** In characters: the usual length of a piece. A string of this length or more is a piece by itself. */
const UNIT = 2048;
/** A text gets longer pieces rather than many more than this. */
const MAX_PIECES = 256;
/** How many characters of a string decide whether a piece ends with it. */
const SAMPLES = 12;
const BACKSLASH = 92;

/** Packs a value, and adds the text of its pieces to `pieces`, by name. */
export function pack(value: Json, pieces: Map<string, string>): Packed {
  const json = JSON.stringify(value);
  const unit = Math.max(UNIT, 2 ** Math.ceil(Math.log2(json.length / MAX_PIECES)));
  const ends = [...cuts(json, unit), json.length];
  const packed: Packed = [];
  for (const [i, end] of ends.entries()) {
    const text = json.slice(ends[i - 1] ?? 0, end);
    // A conversation grows at its end, so the last piece seldom comes again.
    if (text.length < (end === json.length ? 2 * UNIT : UNIT / 4)) {
      packed.push(text);
      continue;
    }
    const [name, last] = [nameOf(text), packed.at(-1)];
    pieces.set(name, text);
    if (Array.isArray(last)) last.push(name);
    else packed.push([name]);
  }
  return packed;
}

export function unpack(packed: Packed, pieces: Map<string, string>): Json {
  const texts = packed.flatMap((part) => (typeof part === "string" ? part : part.map((name) => pieces.get(name))));
  return JSON.parse(texts.join(""));
}

export function namesIn(packed: Packed = []): string[] {
  return packed.flatMap((part) => (typeof part === "string" ? [] : part));
}

/** The name tells whether a piece is large, so that a reader knows where to look for it. */
export function nameOf(text: string): string {
  return text.length > 16 * UNIT ? `${digest(text)}!` : digest(text);
}

export const isLarge = (name: string): boolean => name.endsWith("!");

/** The JSON text of each string in a value that may become a piece by itself. */
export function longStrings(value: Json): string[] {
  if (typeof value === "string") return value.length >= UNIT ? [JSON.stringify(value)] : [];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(longStrings) : [];
}

/**
 * Where the pieces end: on both sides of a long string, and after some short ones. A string's content decides that, so
 * a list that has grown, or has lost its start, keeps most of its pieces.
 */
function cuts(json: string, unit: number): number[] {
  const found: number[] = [];
  for (let start = json.indexOf('"'), previous = 0; start >= 0; start = json.indexOf('"', previous)) {
    const end = endOfString(json, start);
    const length = end - (found.at(-1) ?? 0);
    // The odds grow with the piece, so that few are long: the last one is stored again by each step that adds to it.
    const odds = ((end - previous) / unit) * ((2 * length) / unit);
    if (end - start >= unit) found.push(start, end);
    else if (length >= 4 * unit || (length >= unit / 4 && sample(json, start, end) < odds)) found.push(end);
    previous = end;
  }
  return found;
}

function endOfString(json: string, start: number): number {
  for (let quote = json.indexOf('"', start + 1); ; quote = json.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(quote - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
}

/** A quick hash of a few characters from all over a string, from 0 to 1. */
function sample(json: string, start: number, end: number): number {
  const stride = Math.ceil((end - start) / SAMPLES);
  let hash = end - start;
  for (let i = start + 1; i < end; i += stride) hash = Math.imul(hash ^ json.charCodeAt(i), 0x9e3779b1);
  return (hash >>> 0) / 2 ** 32;
}
