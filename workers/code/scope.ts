// In a bundle all files would share one `import.meta`, `require` and `__dirname`. These rewrites give each its own.

/** The specifier by which a file imports its own scope. */
export const SCOPE = "conclave:scope";

/** esbuild's `define`. Only the generated `__bundled("x")` is still a `require` that esbuild follows. */
export const SCOPED_NAMES = {
  "import.meta": "__scope.meta",
  require: "__scope.require",
  __filename: "__scope.meta.filename",
  __dirname: "__scope.meta.dirname",
  __bundled: "require",
};

const USES_SCOPE = /\bimport\s*[.(]|\brequire\b|\b__(file|dir)name\b/;
const DECLARES_REQUIRE = /\b(const|let|var|function)\s+require\b/;
const REQUIRE_CALL = /\brequire(?:\.resolve)?\(\s*["'`]([^"'`$\n]+)["'`]\s*\)/g;
const RESOLVE_CALL = /\bimport\.meta\.resolve\(\s*["']([^"'\n]+)["']\s*\)/g;
/** The last such comment counts. With the file's own, esbuild would read whatever path that names. */
const NO_SOURCE_MAP = "\n//# sourceMappingURL=data:,";

/** The text of a source file as esbuild should see it, with every line where it was. */
export async function withScope(source: string): Promise<string> {
  const text = source.replace(/^\uFEFF?(#!.*)?/, "") + (source.includes("sourceMappingURL") ? NO_SOURCE_MAP : "");
  if (!USES_SCOPE.test(text)) return text;
  const isShadowed = DECLARES_REQUIRE.test(text) && (await lex(text)).isModule;
  const scope = isShadowed ? `import __scope from "${SCOPE}";` : `var __scope = __bundled("${SCOPE}");`;
  return scope + (/\bimport\s*\(/.test(text) ? await withNativeImports(text) : text);
}

/** The specifiers that a file may pass to `require`, which need not be Node's own: it may come from `createRequire`. */
export function requiredBy(source: string): string[] {
  return argumentsOf(REQUIRE_CALL, source);
}

/** The specifiers that a file may pass to `import.meta.resolve`. */
export function resolvedBy(source: string): string[] {
  return argumentsOf(RESOLVE_CALL, source);
}

function argumentsOf(call: RegExp, source: string): string[] {
  return [...new Set(Array.from(source.matchAll(call), (match) => match[1] as string))];
}

/** Leaves each computed `import()` to Node. esbuild would bundle every file that its pattern matches. */
async function withNativeImports(text: string): Promise<string> {
  let result = "";
  let done = 0;
  for (const each of (await lex(text)).imports.toSorted((a, b) => a.importStart - b.importStart)) {
    if (each.type !== "dynamic" || (each.specifier && !each.glob)) continue;
    result += `${text.slice(done, each.importStart)}__scope.import`;
    done = each.dynamicStart;
  }
  return result + text.slice(done);
}

async function lex(text: string) {
  const { init, parse } = await import("es-module-lexer");
  await init();
  try {
    const [imports, , , isModule] = parse(text);
    return { imports, isModule };
  } catch {
    // The file holds JSX, or a mistake that esbuild describes better.
    return { imports: [], isModule: true };
  }
}
