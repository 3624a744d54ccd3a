import { readFile, stat } from "node:fs/promises";
import { dirname, relative, resolve } from "node:path";
import type { Document, LineCounter, Node, YAMLMap } from "yaml";
import { ConclaveError } from "../protocol/errors.js";
import { isLongInteger } from "../protocol/json.js";
import type { Problem } from "../protocol/settings/problems.js";
import { aliasFault } from "./aliases.js";
import { type Env, interpolate } from "./interpolate.js";
import type { Secrets } from "./secrets.js";
import { whyUnreadable } from "./unreadable.js";

const MAX_CONFIG_BYTES = 4 * 2 ** 20;

type Path = Problem["path"];
type Yaml = typeof import("yaml");

/** A config as it was written, with the line of each key. */
export interface Source {
  value: unknown;
  /** The file is absent for a config given as an object. */
  file?: string;
  dir: string;
  /** The problems that were found while the config was read. */
  problems: Problem[];
  lineOf(path: Path): number | undefined;
}

export function objectSource(value: object, dir: string): Source {
  return { value, dir: resolve(dir), problems: [], lineOf: () => undefined };
}

export async function readSource(path: string, env: Env, secrets: Secrets): Promise<Source> {
  const file = resolve(path);
  const [yaml, text] = await Promise.all([import("yaml"), readText(file)]);
  const lines = new yaml.LineCounter();
  // Pretty errors would quote the line, and with it any secret on it. The library's own check of keys is quadratic.
  const document = yaml.parseDocument(text, {
    lineCounter: lines,
    prettyErrors: false,
    logLevel: "error",
    merge: true,
    uniqueKeys: false,
  });
  const refuse = (faults: [offset: number, message: string][]) =>
    new ConclaveError(
      "INVALID_CONFIG",
      faults.map(([offset, message]) => `${displayPath(file)}:${lines.linePos(offset).line}: ${message}`).join("\n"),
    );

  if (document.errors.length) {
    throw refuse(
      document.errors.map(({ pos, message }) => {
        const isVariable = text.startsWith("${", pos[0] - 1);
        return [
          pos[0],
          isVariable ? `inside { } or [ ], put quotes round "\${...}"` : message.replace(/:? ".*"$/s, ""),
        ];
      }),
    );
  }
  const duplicates = duplicateKeys(yaml, document);
  if (duplicates.length) throw refuse(duplicates);

  const problems = fillVariables(yaml, document, env, secrets);
  const fault = aliasFault(yaml, document);
  if (fault) throw refuse([fault]);
  try {
    const value = document.toJS({ maxAliasCount: -1 }) ?? {};
    return { value, file, dir: dirname(file), problems, lineOf: (at) => lineOf(yaml, document, lines, at) };
  } catch (error) {
    throw new ConclaveError("INVALID_CONFIG", `${displayPath(file)}: ${(error as Error).message}`);
  }
}

/** One error that lists every problem in the order of the file. */
export function configError(source: Source, problems: Problem[], secrets: Secrets): ConclaveError {
  const located = problems.map((problem) => ({ ...problem, line: source.lineOf(problem.path) }));
  // Only the first problem at a key is reported, since an unset variable also makes its value wrong.
  const told = new Set(source.problems.map(({ path }) => path.join(".")));
  const lines = located
    .filter(({ path }, i) => source.problems.includes(problems[i] as Problem) || !told.has(path.join(".")))
    .sort((a, b) => (a.line ?? 0) - (b.line ?? 0))
    .map(({ path, message, line }) =>
      [source.file && `${displayPath(source.file)}:${line ?? 1}`, path.join("."), message].filter(Boolean).join(": "),
    );
  return new ConclaveError("INVALID_CONFIG", secrets.redact([...new Set(lines)].join("\n")));
}

/** Returns a file's path in its shortest form for messages, relative to the working directory if possible. */
export function displayPath(file: string): string {
  const path = relative(process.cwd(), file);
  return path.startsWith("..") ? file : path || ".";
}

async function readText(file: string): Promise<string> {
  try {
    if ((await stat(file)).size > MAX_CONFIG_BYTES)
      throw new Error(`it is over the limit of ${MAX_CONFIG_BYTES} bytes`);
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(file));
  } catch (error) {
    const hint = (error as NodeJS.ErrnoException).code === "ENOENT" ? " (`conclave init` makes one)" : "";
    throw new ConclaveError("INVALID_CONFIG", `cannot read ${displayPath(file)}: ${whyUnreadable(error)}${hint}`);
  }
}

function duplicateKeys(yaml: Yaml, document: Document): [number, string][] {
  const found: [number, string][] = [];
  yaml.visit(document, {
    Map(_, map) {
      const seen = new Set<string>();
      for (const { key } of map.items) {
        if (!yaml.isScalar(key) || typeof key.value === "symbol") continue;
        if (seen.has(String(key.value))) found.push([key.range?.[0] ?? 0, `the key "${key.value}" is given twice`]);
        seen.add(String(key.value));
      }
    },
  });
  return found;
}

/** Fills in variables after parsing, so that a variable's text can never become YAML structure. Long ids stay text. */
function fillVariables(yaml: Yaml, document: Document, env: Env, secrets: Secrets): Problem[] {
  const problems: Problem[] = [];

  /** Returns false if the value came out empty, and so should be left out. */
  const fill = (node: unknown, path: Path): boolean => {
    if (yaml.isMap(node)) keepSpelling(yaml, node);
    if (yaml.isMap(node)) node.items = node.items.filter(({ key, value }) => fill(value, [...path, String(key)]));
    else if (yaml.isSeq(node)) node.items = node.items.filter((item, i) => fill(item, [...path, i]));
    if (yaml.isScalar(node) && typeof node.value === "number" && isLongInteger(node.source ?? ""))
      node.value = node.source;
    if (!yaml.isScalar(node) || typeof node.value !== "string" || !node.value.includes("${")) return true;

    const text = interpolate(node.value, env, {
      used: (name, value) => secrets.addVariable(name, value, path.includes("config")),
      problem: (message) => problems.push({ path, message }),
    });
    node.value = text;
    if (node.type !== "PLAIN") return true;
    // An unquoted value gets the type that it would have had if it were typed there.
    if (text === "true" || text === "false") node.value = text === "true";
    else if (Number.isFinite(Number(text)) && String(Number(text)) === text) node.value = Number(text);
    else if (text === "" && path.at(-1) === "enabled") node.value = false;
    return node.value !== "";
  };
  fill(document.contents, []);
  return problems;
}

/** Arguments, variables and headers are text, so a program must get `3.10` and `007`, not the numbers 3.1 and 7. */
function keepSpelling(yaml: Yaml, settings: YAMLMap): void {
  const valuesOf = (map: unknown) => (yaml.isMap(map) ? map.items.map(({ value }) => value) : []);
  const args = settings.get("args");
  const texts = [
    ...(settings.has("command") ? [...(yaml.isSeq(args) ? args.items : []), ...valuesOf(settings.get("env"))] : []),
    ...(settings.has("url") ? valuesOf(settings.get("headers")) : []),
  ];
  for (const node of texts.filter(yaml.isScalar)) {
    if (typeof node.value === "number" && String(node.value) !== node.source) node.value = node.source;
  }
}

/** The line of the deepest part of `path` that the file has. */
function lineOf(yaml: Yaml, document: Document, lines: LineCounter, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const part of path) {
    if (yaml.isAlias(node)) node = node.resolve(document);
    const pair = yaml.isMap(node) ? node.items.find(({ key }) => String(key) === String(part)) : undefined;
    const marker = (pair?.key ?? (yaml.isSeq(node) ? node.items[Number(part)] : undefined)) as Node | undefined;
    if (!marker?.range) break;
    offset = marker.range[0];
    node = pair ? pair.value : marker;
  }
  return lines.linePos(offset).line;
}
