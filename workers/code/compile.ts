import { dirname, resolve } from "node:path";
import type { BuildFailure, Message, Plugin } from "esbuild";
import type { Esbuild } from "./esbuild.js";
import { SCOPED_NAMES } from "./scope.js";

/** A mistake in a file, which is at `line`. */
export type CompileError = { file: string; line: number; text: string };
export type Compiled = { code: string; map: string } | { errors: CompileError[] };

/** Bundles the module `main` into the text of an async function, which takes `__runtime`. Runs none of the code. */
export async function compile(esbuild: Esbuild, main: string, entry: string, plugin: Plugin): Promise<Compiled> {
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
    const [map, code] = (await building).outputFiles.map(({ text }) => text) as [string, string];
    const { sources, mappings } = JSON.parse(map) as { sources: string[]; mappings: string };
    const paths = sources.map((source) =>
      source.startsWith("conclave:") ? "conclave" : resolve(folder, decodeURIComponent(source)),
    );
    return { code, map: JSON.stringify({ version: 3, sources: paths, names: [], mappings }) };
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (errors) return { errors: errors.map((each) => located(each, folder, entry)) };
    throw error;
  }
}

function located({ location, text }: Message, folder: string, entry: string): CompileError {
  return { file: location ? resolve(folder, location.file) : entry, line: location?.line ?? 1, text };
}
