import { realpath } from "node:fs/promises";
import { isAbsolute, relative, resolve, sep } from "node:path";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { existingFile } from "../../protocol/settings/schemas.js";
import { allRows } from "./all-rows.js";

/** JSON and YAML files are left out, since those beside the data are often settings with secrets. */
const ROWS_FILE = /\.(csv|tsv|jsonl|ndjson|xlsx)$/i;

export default definePlugin({
  description: "Gives the rows of a CSV, JSONL or XLSX file",
  config: (scope) =>
    z
      .strictObject({
        file: existingFile(scope, { isLive: true }).optional(),
        dir: z.string().min(1).optional(),
        columns: z.array(z.string()).optional(),
        onError: z.enum(["fail", "skip"]).default("fail"),
      })
      .refine(({ file, dir }) => !file !== !dir, "needs either file or dir"),
  async execute(input, ctx) {
    const { dir = ".", columns, onError } = ctx.config;
    const file = ctx.config.file ?? (await fileIn(resolve(ctx.dir, dir), input));
    const { rows, skipped } = await allRows({ file, columns, onError }, ctx.signal);
    for (const problem of skipped) ctx.log.warn(`skipping ${problem}`);
    return rows;
  },
});

/** This runs with the host's rights, so a name from the input must stay in the folder, also after following links. */
async function fileIn(dir: string, name: Json): Promise<string> {
  if (typeof name !== "string") throw new ConclaveError("INVALID_INPUT", "the input must be the name of a file");
  const confine = (folder: string, file: string) => {
    const path = relative(folder, file);
    if (path.split(sep)[0] !== ".." && !isAbsolute(path) && ROWS_FILE.test(path)) return file;
    throw new ConclaveError(
      "PERMISSION_DENIED",
      `"${name}" is not a CSV, JSONL or XLSX file inside ${dir} (config.dir)`,
    );
  };
  const named = confine(dir, resolve(dir, name));
  const [folder, file] = await Promise.all([realpath(dir), realpath(named)]).catch((cause) => {
    throw new ConclaveError("INVALID_INPUT", `there is no file "${name}" in ${dir}`, { cause });
  });
  return confine(folder, file);
}
