import { readFileSync } from "node:fs";
import { join } from "node:path";
import { cli } from "../support.js";

export const inline = (file: string) => `{ use: ./${file}.mjs, isolation: inline }`;
export const jsonl = (rows: object[]) => rows.map((row) => JSON.stringify(row)).join("\n");
export const read = (dir: string, file: string) => readFileSync(join(dir, file), "utf8");
export const lines = (dir: string, file: string) => read(dir, file).trim().split("\n");

/** Runs `conclave eval`, on the file `rows` unless another is named. */
export async function evaluate(cwd: string, args: string | string[], file = "rows") {
  const exit = await cli(["eval", file, ...(typeof args === "string" ? args.split(" ") : args)], { cwd });
  return { ...exit, json: args.includes("--json") && exit.stdout ? JSON.parse(exit.stdout) : undefined };
}
