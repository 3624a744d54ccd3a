import { readdirSync } from "node:fs";
import { join } from "node:path";
import { build, type Message } from "esbuild";
import { expect, test } from "vitest";
import { ROOT } from "./support.js";

/** These begin a process, so no thread loads them. */
const PROGRAMS = ["cli/main.js", "workers/guest/trials.js"];

// On Node 20, V8 aborts the whole process if a thread is terminated just as such a module begins to run.
test("no module that a thread may load, ours or a library's, has a top-level await", async () => {
  const dist = join(ROOT, "dist");
  const files = readdirSync(dist, { recursive: true, encoding: "utf8" });
  const modules = files.filter((file) => file.endsWith(".js") && !file.startsWith("server/console/"));
  const { errors }: { errors: Message[] } = await build({
    stdin: { contents: modules.map((file) => `import("./${file}");`).join(""), resolveDir: dist },
    absWorkingDir: dist,
    bundle: true,
    write: false,
    platform: "node",
    format: "esm",
    external: ["*.node"],
    supported: { "top-level-await": false },
    logLevel: "silent",
  }).catch((failure) => failure);
  expect([...new Set(errors.map(({ location }) => location?.file))].sort()).toEqual(PROGRAMS);
});
