import { createReadStream, existsSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { HOME } from "../../protocol/util/home.js";

/** The file in an evaluation's folder that has a line for each row that names whose it is. */
export const SOURCES = "sources.jsonl";

/** Those columns of a row, as `conclave cases` writes them. */
export type Source = { run?: string; user?: string; conversation?: string };

export const evaluationsIn = (projectDir: string): string => join(projectDir, HOME, "evaluations");

/** Deletes the folder of each evaluation that holds a copy of a chosen row. */
export async function forgetEvaluations(projectDir: string, isChosen: (source: Source) => boolean): Promise<void> {
  const dir = evaluationsIn(projectDir);
  for (const name of existsSync(dir) ? await readdir(dir) : []) {
    if (await holds(join(dir, name, SOURCES), isChosen)) await rm(join(dir, name), { recursive: true, force: true });
  }
}

async function holds(file: string, isChosen: (source: Source) => boolean): Promise<boolean> {
  if (!existsSync(file)) return false;
  const input = createReadStream(file);
  try {
    // A kill may have cut the last line short.
    for await (const line of createInterface({ input }))
      if (line.endsWith("}") && isChosen(JSON.parse(line))) return true;
    return false;
  } finally {
    input.destroy();
  }
}
