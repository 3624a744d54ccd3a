import { ConclaveError, type ErrorCode } from "./errors.js";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export const MAX_NESTING = 200;
export const DEFAULT_MAX_PAYLOAD = 32 * 1024 * 1024;

/** No character or number takes more than this many times what `Copier` counts for it. */
const WORST_EXPANSION = 6;

const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

/** V8 makes this check free inside a `for...in`, and then finds each value with no lookup. */
const isOwn = Object.prototype.hasOwnProperty;

class Unfit extends Error {
  readonly path: (string | number)[] = [];
}

class Copier {
  /** A lower bound on the JSON text's length, which refuses a huge value before all of it is copied. */
  size = 0;
  numbers = 0;

  constructor(private readonly limit: number) {}

  copy(value: unknown, depth: number): Json {
    if (typeof value === "string") return this.string(value);
    if (++this.size > this.limit) throw tooLarge(this.limit);
    switch (typeof value) {
      case "number":
        if (!Number.isFinite(value)) throw new Unfit(`is ${value}`);
        this.numbers++;
        return value + 0; // JSON has no negative zero
      case "boolean":
        return value;
      case "undefined":
        return null;
      case "object":
        if (value === null) return null;
        if (depth >= MAX_NESTING) throw new Unfit(`is circular or nested more than ${MAX_NESTING} deep`);
        return Array.isArray(value) ? this.array(value, depth + 1) : this.object(value, depth + 1);
      default:
        throw new Unfit(`is a ${typeof value}`);
    }
  }

  private string(text: string): string {
    this.size += text.length + 1;
    if (this.size > this.limit) throw tooLarge(this.limit);
    return text;
  }

  private array(items: unknown[], depth: number): Json {
    const copy: Json[] = [];
    try {
      for (let i = 0; i < items.length; i++) copy.push(this.copy(items[i], depth));
    } catch (error) {
      if (error instanceof Unfit) error.path.unshift(copy.length);
      throw error;
    }
    return copy;
  }

  private object(value: object, depth: number): Json {
    const fields = value as Record<string, unknown>;
    if (fields.constructor !== Object) {
      const kind = ArrayBuffer.isView(value) ? "binary buffer" : Object.prototype.toString.call(value).slice(8, -1);
      if (kind !== "binary buffer" && typeof fields.toJSON === "function") return this.copy(fields.toJSON(), depth);
      if (kind !== "Object") throw new Unfit(`is a ${kind}`);
    }
    const copy: JsonObject = {};
    let key = "";
    try {
      for (key in fields) {
        if (!isOwn.call(fields, key)) continue;
        const field = fields[key];
        if (field === undefined) continue;
        this.size += key.length + 1;
        const item = typeof field === "string" ? this.string(field) : this.copy(field, depth);
        if (key !== "__proto__") copy[key] = item;
        else Object.defineProperty(copy, key, { value: item, enumerable: true, writable: true, configurable: true });
      }
    } catch (error) {
      if (error instanceof Unfit) error.path.unshift(key);
      throw error;
    }
    return copy;
  }
}

function tooLarge(limit: number): ConclaveError {
  return new ConclaveError("TOO_LARGE", `the payload is larger than the limit of ${limit} bytes (limits.payload)`);
}

/**
 * The one rule for payloads in every placement: a private copy, as JSON would carry it. A `Date` becomes its ISO
 * string and `undefined` is dropped; what JSON would lose (a BigInt, NaN, a Map, a function) is refused with `code`.
 */
export function copyJson(value: unknown, code: ErrorCode = "INVALID_INPUT", limit = DEFAULT_MAX_PAYLOAD): Json {
  if (typeof value === "string" && (value.length + 1) * WORST_EXPANSION <= limit) return value;
  const copier = new Copier(limit);
  let copy: Json;
  try {
    copy = copier.copy(value, 0);
  } catch (error) {
    if (!(error instanceof Unfit)) throw ConclaveError.from(error, code);
    const where = error.path.length ? `"${error.path.slice(0, 8).join(".")}"` : "the value";
    throw new ConclaveError(code, `${where} ${error.message}, which a JSON payload cannot hold`);
  }
  const mayExceed = (copier.size + copier.numbers * 4) * WORST_EXPANSION > limit;
  if (copier.size > limit || (mayExceed && byteLength(JSON.stringify(copy)) > limit)) throw tooLarge(limit);
  return copy;
}

/** QuickJS has no Buffer; there the host makes the exact count when the payload reaches it. */
function byteLength(text: string): number {
  return typeof Buffer === "undefined" ? text.length : Buffer.byteLength(text);
}

/** For JSON that comes from outside. A long id would lose digits as a number, so it is kept as text. */
export function parseJson(text: string): Json {
  const value = JSON.parse(text);
  const quoted = quoteLongIntegers(text);
  return quoted === text ? value : JSON.parse(quoted);
}

export function quoteLongIntegers(json: string): string {
  if (!/(?:^|[\s:,[-])\d{16}/.test(json)) return json;
  let isInString = false;
  return json.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') isInString = !isInString;
    return !isInString && isLongInteger(token) ? `"${token}"` : token;
  });
}

/** A round quantity, such as 6.022e20 written out, is no id, and loses nothing as a number. */
export function isLongInteger(text: string): boolean {
  if (!/^[-+]?\d+$/.test(text) || Number.isSafeInteger(Number(text))) return false;
  return !text.endsWith("0000") || String(Number(text)) !== text;
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** JSON text that does not depend on the order of keys. */
export function canonicalJson(value: Json): string {
  return JSON.stringify(value, (_key, item: Json) =>
    isJsonObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}
