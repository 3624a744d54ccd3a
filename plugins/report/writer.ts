import { hash, randomUUID } from "node:crypto";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { Report } from "./document.js";
import { renderHtml } from "./html.js";
import { renderMarkdown } from "./markdown.js";

const RENDERERS = { html: renderHtml, markdown: renderMarkdown };

/** All but letters, digits, `_`, `-` and a single dot between other characters. */
const UNSAFE = /[^\p{L}\p{M}\p{N}_.-]|(?<![^.])\.|\.(?![^.])/gu;
/** Bytes of a run's id in a file name, which can have 255 in all. */
const MAX_NAME = 214;

const file = z.string().min(1).optional();

export default definePlugin({
  description: "Writes a report, with tables and charts, as HTML and Markdown",
  input: Report,
  config: z
    .strictObject({ html: file, markdown: file })
    .refine(({ html, markdown }) => !html || !markdown || resolve(html) !== resolve(markdown), {
      path: ["markdown"],
      error: "is the same file as html",
    }),
  async execute(report, ctx) {
    if (!ctx.config.html && !ctx.config.markdown) return { html: renderHtml(report), markdown: renderMarkdown(report) };
    const written: Record<string, string> = {};
    for (const format of ["html", "markdown"] as const) {
      const pattern = ctx.config[format];
      if (!pattern) continue;
      const path = resolve(ctx.dir, pattern.replaceAll("{run}", asFileName(ctx.runId, pattern.endsWith("{run}"))));
      await replaceFile(path, RENDERERS[format](report));
      written[format] = path;
    }
    return written;
  },
});

/** A caller chooses its run id, so the id must not be able to name a folder, a hidden file or an extension. */
function asFileName(runId: string, endsPath: boolean): string {
  const encode = (unit: string) => `%${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  let name = runId.replace(UNSAFE, (character) => character.split("").map(encode).join(""));
  if (endsPath) name = name.replaceAll(".", encode);
  if (Buffer.byteLength(name) <= MAX_NAME) return name;
  return `${[...name].slice(0, 32).join("")}~${hash("sha256", name).slice(0, 32)}`;
}

/** Replaces a file atomically, so that a reader or a second run sees either the old file or the new one. */
async function replaceFile(path: string, text: string): Promise<void> {
  const draft = join(dirname(path), `${randomUUID()}.tmp`);
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(draft, text);
    await rename(draft, path);
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {});
    throw new ConclaveError("PLUGIN_FAILED", `cannot write ${path}: ${(cause as Error).message}`, { cause });
  }
}
