// Bundles the console for the browser. `npm run typecheck` checks its types.
import { cpSync, rmSync } from "node:fs";
import { build } from "esbuild";

const [source, outdir] = ["server/console", "dist/server/console"];

rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: [`${source}/main.tsx`, `${source}/main.css`],
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  logLevel: "warning",
});
for (const file of ["index.html", "icon.svg"]) cpSync(`${source}/${file}`, `${outdir}/${file}`);
