import { ConclaveError } from "../errors.js";
import { isJsonObject, type Json } from "../json.js";
import { didYouMean } from "../settings/suggest.js";

/** The keys that lead to a value in a config. */
export type ConfigPath = (string | number)[];
export type ReportProblem = (place: ConfigPath, message: string) => void;

/**
 * The values that a path can read during a run. `outputs` is indexed by stage position, with null for a skipped stage.
 */
export type PathValues = { input: Json; outputs: Json[]; item?: Json; index?: number };
export type Reader<T = Json> = (values: PathValues) => T;

/** The stages and variables that a path can start with, at one place in the config. */
export interface PathScope {
  has(name: string): boolean;
  /** Returns a reader of `name`. If `name` is a stage, the stage that reads it will wait for it. */
  reader(name: string, place: ConfigPath): Reader;
  reportProblem: ReportProblem;
  /** Ordering an absent value, or text that has two readings, is an error. */
  refusesBlanks?: boolean;
}

const PLACEHOLDER = /\{\{\s*([^{}\s][^{}]*?)\s*\}\}/;
/** An expression such as `score > 5` is refused. Read as a field's name, it would silently be absent. */
const EXPRESSION = /[<>=|]|&&|^!/;
/** One segment of a path: a quoted name (with any characters), an index, or a plain name. */
const PART = /\["([^"]*)"\]|\[(\d+)\]|((?:(?!\["[^"]*"\]|\[\d+\])[^.])+)/g;
const UNQUOTED_PLACEHOLDER = /^\{ .* \}$/;

/**
 * Compiles a path such as `stage.field.0`. A missing value is an error, or null if the path is `optional` or ends in
 * `?`.
 */
export function compilePath(text: string, names: PathScope, place: ConfigPath, optional = false): Reader {
  const path = text.replace(/^\{\{([^{}]*)\}\}$/, "$1").trim();
  const lenient = optional || path.endsWith("?");
  const parts = [...path.replace(/\?$/, "").matchAll(PART)].map(([, quoted, position, plain = ""]) => {
    if (EXPRESSION.test(plain)) names.reportProblem(place, "is not a path; a pipeline evaluates no expressions");
    return quoted ?? position ?? plain;
  });
  // An id may have dots of its own, so the longest one that fits is meant.
  let rootLength = parts.length;
  while (rootLength > 1 && !names.has(parts.slice(0, rootLength).join("."))) rootLength--;
  const readRoot = names.reader(parts.slice(0, rootLength).join("."), place);

  return (values) => {
    let value = readRoot(values);
    for (let at = rootLength; at < parts.length && value !== null; at++) {
      const key = parts[at] as string;
      if (Object.hasOwn(Object(value), key)) value = (value as Record<string, Json>)[key] as Json;
      else if (lenient) return null;
      else {
        const hint = isJsonObject(value) ? didYouMean(key, Object.keys(value)) : `; it is ${kindOf(value)}`;
        throw new ConclaveError("INVALID_INPUT", `"${parts.slice(0, at).join(".")}" has no "${key}"${hint}`);
      }
    }
    return value;
  };
}

/**
 * Compiles a template, whose `{{ path }}` placeholders are filled in at run time. Filled-in text is never expanded
 * again.
 */
export function compileMapping(template: Json, names: PathScope, place: ConfigPath): Reader {
  if (typeof template === "string") return compileText(template, names, place);
  if (Array.isArray(template)) {
    const items = template.map((item, i) => compileMapping(item, names, [...place, i]));
    return (values) => items.map((read) => read(values));
  }
  if (!isJsonObject(template)) return () => template;
  const fields = Object.entries(template).map(([key, field]) => {
    if (field === null && UNQUOTED_PLACEHOLDER.test(key)) names.reportProblem(place, `needs quotes: "{${key}}"`);
    return [key, compileMapping(field, names, [...place, key])] as const;
  });
  return (values) => Object.fromEntries(fields.map(([key, read]) => [key, read(values)]));
}

function compileText(text: string, names: PathScope, place: ConfigPath): Reader {
  const pieces = text.split(PLACEHOLDER).map((piece, i) => (i % 2 ? compilePath(piece, names, place) : piece));
  const [before, only, after] = pieces;
  if (pieces.length === 3 && before === "" && after === "") return only as Reader;
  return (values) => pieces.map((piece) => (typeof piece === "string" ? piece : asText(piece(values)))).join("");
}

function asText(value: Json): string {
  return typeof value === "string" ? value : value === null ? "" : JSON.stringify(value);
}

/** Names a value in a message without showing it, since it may be private. */
export function kindOf(value: Json): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return `a list of ${value.length}`;
  return typeof value === "object" ? "an object" : typeof value === "string" ? "text" : `a ${typeof value}`;
}
