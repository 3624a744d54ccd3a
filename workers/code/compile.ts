import { createRequire } from "node:module";
import { dirname, resolve } from "node:path";
import type { BuildFailure, Message, Plugin } from "esbuild";
import { SCOPED_NAMES } from "./scope.js";

/** A mistake in a file, which is at `line`. */
export type CompileError = { file: string; line: number; text: string };
export type Compiled = { code: string; map: string } | { errors: CompileError[] };

const require = createRequire(import.meta.url);
/** The text is a stranger's, and may be made to keep a compiler busy. */
const TIME_LIMIT = 30_000;

/** Bundles the module `main` into the text of an async function, which takes `__runtime`. Runs none of the code. */
export async function compile(main: string, entry: string, plugin: Plugin): Promise<Compiled> {
  const esbuild = require("esbuild") as typeof import("esbuild");
  const folder = dirname(entry);
  const building = esbuild.build({
    stdin: { contents: main, resolveDir: folder },
    absWorkingDir: folder,
    outfile: "program.js",
    write: false,
    bundle: true,
    // No other format allows `await` at the top. The plugin leaves no import or export in the result.
    format: "esm",
    banner: { js: "(async function (__runtime) {" },
    footer: { js: "})" },
    target: "es2023",
    platform: "node",
    mainFields: ["main"],
    conditions: ["module-sync"],
    resolveExtensions: [".ts", ".tsx", ".js", ".jsx", ".json"],
    define: SCOPED_NAMES,
    keepNames: true,
    treeShaking: false,
    ignoreAnnotations: true,
    legalComments: "none",
    sourcemap: "external",
    sourcesContent: false,
    logLevel: "silent",
    plugins: [plugin],
  });
  try {
    const [map, code] = (await withinLimit(building)).outputFiles.map(({ text }) => text) as [string, string];
    const { sources, mappings } = JSON.parse(map) as { sources: string[]; mappings: string };
    const paths = sources.map((source) =>
      source.startsWith("conclave:") ? "conclave" : resolve(folder, decodeURIComponent(source)),
    );
    return { code, map: JSON.stringify({ version: 3, sources: paths, names: [], mappings }) };
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (errors) return { errors: errors.map((each) => located(each, folder, entry)) };
    // esbuild's process is stuck or gone. The next build starts another.
    await esbuild.stop();
    throw error;
  }
}

function located({ location, text }: Message, folder: string, entry: string): CompileError {
  return { file: location ? resolve(folder, location.file) : entry, line: location?.line ?? 1, text };
}

function withinLimit<T>(work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`compiling took longer than ${TIME_LIMIT} ms`)), TIME_LIMIT);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
