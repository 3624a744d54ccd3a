import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { PutOptions, Space } from "../../protocol/plugin/store.js";
import { termsOf } from "./terms.js";

/** What a put keeps. The value is JSON text, so no caller shares it; the vector has length 1. */
export type Content = { json: string; terms?: string[]; vector?: number[] };

export type Entry = Content & { space: Space; key: string; revision: number };

/** The most dimensions that pgvector accepts. */
const MAX_DIMENSIONS = 16_000;

export function contentOf(value: Json, options?: PutOptions): Content {
  return {
    json: JSON.stringify(value ?? null),
    terms: options?.text ? termsOf(options.text) : undefined,
    vector: options?.vector && unit(options.vector),
  };
}

/** Scales a vector to length 1. A vector of zeros has no direction, and so matches nothing. */
export function unit(vector: number[]): number[] | undefined {
  if (vector.length > MAX_DIMENSIONS || !vector.every(Number.isFinite)) {
    throw new ConclaveError("INVALID_INPUT", `a vector must be at most ${MAX_DIMENSIONS} finite numbers`);
  }
  const length = Math.hypot(...vector);
  return length ? vector.map((x) => x / length) : undefined;
}

/** Encodes a space as text for a database. The path is a prefix of its descendants' paths, and of no others. */
export function pathOf(space: Space): string {
  return space.length ? `${JSON.stringify(space).slice(1, -1)},` : "";
}

export function spaceOf(path: string): Space {
  return JSON.parse(`[${path.slice(0, -1)}]`);
}

/** Bounds of the paths of a space and all below it. A further segment opens with `"`, which sorts just before `#`. */
export function pathRange(space: Space): [from: string, before: string] {
  const path = pathOf(space);
  return [path, `${path}#`];
}

/** Refuses data that a later version wrote, before anything is changed. */
export function checkFormat(found: number, supported: number, where: string): void {
  if (found <= supported) return;
  throw new ConclaveError(
    "INVALID_CONFIG",
    `${where} has store format ${found}, but this version of Conclave reads up to ${supported}: upgrade Conclave or use another store`,
  );
}
