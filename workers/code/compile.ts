import { createRequire } from "node:module";
import { compileFunction, createContext, Script } from "node:vm";
import { init, parse } from "es-module-lexer";
import type { Transform } from "sucrase";
import type { Module } from "./program.js";

/** `lazy` holds the specifiers of `import()` and `require()`, which may never be reached. */
export type Compiled = Pick<Module, "format" | "code" | "imports"> & { lazy: string[] };

const require = createRequire(import.meta.url);
const TIME_LIMIT = 10_000;
const REQUIRE_CALL = /\brequire(?:\.resolve)?\(\s*["']([^"'\n]+)["']\s*\)/g;
const GENERATED_REQUIRE = /require\(["']__link(\d+)["']\)/g;
const EXPORTED_VARIABLE = /export(?=\s+(?:const|let|var)\b)/y;
const IMPORT_CLAUSE = /^import\s*([\p{ID_Continue}$]+)?[\s,]*(?:\{([^}]*)\})?/u;
const COMMENT = /\/\/.*|\/\*[\s\S]*?\*\//g;
const NAME_LIST = /\b(?:import[^{};"']*|export\s*)\{[^}]*\}/g;
const IDENTIFIER = /[\p{ID_Continue}$]+/gu;
const OWN_EXPORTS = "__ownExports__";

const runJob = new Script("job()");
let timed: { job?: () => Compiled } | undefined;

/** Turns a file's text into a function that the linker can run. Runs none of it. */
export async function compile(file: string, source: string): Promise<Compiled> {
  await init();
  // The parser backtracks, and the text is a stranger's: only a script's timeout can interrupt it.
  timed ??= createContext();
  timed.job = () => translate(file, source.replace(/^\uFEFF?(#!.*)?/, ""));
  return runJob.runInContext(timed, { timeout: TIME_LIMIT });
}

function translate(file: string, source: string): Compiled {
  if (file.endsWith(".json")) {
    return asCommonJs(`module.exports = JSON.parse(${JSON.stringify(source)})`, []);
  }
  const isTyped = /\.[cm]?ts$/.test(file);
  const stripped = isTyped ? transform(source, "typescript") : source;
  const [references, exported, , hasModuleSyntax] = lex(stripped);
  const script = withPlainVariables(stripped, exported);
  const imports: Module["imports"] = [];
  // A name that TypeScript only passes on may be a type.
  const used = isTyped ? new Set(script.replace(COMMENT, " ").replace(NAME_LIST, "").match(IDENTIFIER)) : undefined;
  const lazy = Array.from(script.matchAll(REQUIRE_CALL), (match) => match[1] as string);

  let hoisted = "";
  let text = "";
  let done = 0;
  const replace = (start: number, end: number, replacement: string) => {
    text += script.slice(done, start) + replacement;
    done = end;
  };
  for (const reference of references.toSorted((a, b) => a.importStart - b.importStart)) {
    if (reference.type === "import-meta") {
      replace(reference.start, reference.end, "__module.meta");
    } else if (reference.type === "dynamic") {
      replace(reference.importStart, reference.dynamicStart, "__module.import");
      if (reference.specifier && !reference.glob) lazy.push(reference.specifier);
    } else {
      const { importStart, start, end, importEnd, specifier } = reference;
      const clause = script.slice(importStart, start);
      hoisted += `${clause}__link${imports.push({ specifier, names: namesIn(clause, used) }) - 1}${script.slice(end, importEnd)};`;
      replace(importStart, importEnd, ";");
    }
  }
  text += script.slice(done);
  if (!hasModuleSyntax && !/\.m[jt]s$/.test(file) && !awaitsAtTop(text)) return asCommonJs(text, lazy);

  // A module may declare a `require` or an `exports` of its own, so the generated code must not use those names.
  const body = transform((hoisted + text).replace(/\bexports\b/g, OWN_EXPORTS), "imports")
    .replace(GENERATED_REQUIRE, "(await __module.load($1))")
    .replace(/\bexports\b/g, "__exports")
    .replaceAll(OWN_EXPORTS, "exports");
  // Live from the start: in a cycle, a module's functions can be called before its body has run.
  const bindings = exported.map((each) =>
    // The lexer takes `extends` for the name of a class that has none.
    each.type === "direct" && each.localName && each.localName !== "extends"
      ? `__module.bind("${each.name}", () => ${each.localName});`
      : "",
  );
  return {
    format: "esm",
    code: `(async function (__module, __exports) {"use strict";${[...new Set(bindings)].join("")}${body}\n})`,
    imports,
    lazy,
  };
}

/** sucrase gets `export const a = 1, b = 2` wrong, so these lose their `export`. Every position stays as it was. */
function withPlainVariables(script: string, exported: readonly { exportStart: number }[]): string {
  let text = "";
  for (const { exportStart } of exported) {
    EXPORTED_VARIABLE.lastIndex = exportStart;
    if (exportStart < text.length || !EXPORTED_VARIABLE.test(script)) continue;
    text += script.slice(text.length, exportStart) + ";".padEnd("export".length);
  }
  return text + script.slice(text.length);
}

/** The exports that an import statement takes. A re-export is left alone, since it may name a type. */
function namesIn(clause: string, used: Set<string> | undefined): string[] {
  const [, main, named = ""] = IMPORT_CLAUSE.exec(clause.replace(COMMENT, " ")) ?? [];
  return [...(main ? [`default as ${main}`] : []), ...named.split(",")].flatMap((each) => {
    const [name, , local = name] = each.includes('"') ? [] : (each.match(IDENTIFIER) ?? []);
    return name && (used?.has(local as string) ?? true) ? name : [];
  });
}

/** As in Node, a file with neither import nor export is a module if it cannot be read as a script. */
function awaitsAtTop(text: string): boolean {
  try {
    if (/\bawait\b/.test(text)) compileFunction(text);
    return false;
  } catch {
    return true;
  }
}

function asCommonJs(body: string, lazy: string[]): Compiled {
  const code = `(function (__module, exports, require, module, __filename, __dirname) {${body}\n})`;
  return { format: "cjs", code, imports: [], lazy };
}

function lex(script: string): ReturnType<typeof parse> {
  try {
    return parse(script);
  } catch (error) {
    transform(script, "imports"); // The full parser says better what is wrong.
    throw error;
  }
}

function transform(source: string, step: Transform): string {
  const sucrase = require("sucrase") as typeof import("sucrase");
  return sucrase.transform(source, { transforms: [step], disableESTransforms: true }).code;
}
