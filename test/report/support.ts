import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Report } from "#plugins/report/document.js";
import { cli, project } from "../support.js";

/** Scaffolds the example and runs it on a file, as a user would. */
export async function runExample(file: string, env = {}, files = {}) {
  const dir = project(files);
  await cli(["init", "report"], { cwd: dir });
  const exit = await cli(["run", file], { cwd: dir, env: { LLM_BASE_URL: undefined, ...env } });
  if (exit.code !== 0) throw new Error(exit.stderr);
  return { ...exit, dir, markdown: readFileSync(join(dir, "out/report.md"), "utf8") };
}

/** A report with `text` in every place that takes text. */
export function filledWith(text: string): Report {
  return {
    title: text,
    subtitle: text,
    blocks: [
      { type: "heading", text },
      { type: "text", text },
      { type: "figures", items: [{ label: text, value: text, note: text }] },
      { type: "table", title: text, columns: [text, "n"], rows: [[text, 1]] },
      { type: "bar", title: text, bars: [{ label: text, value: 2, range: [1, 3] }] },
      {
        type: "line",
        title: text,
        x: { label: text },
        y: { label: text },
        series: [
          { name: text, points: [[text, 1]] },
          { name: "other", points: [[text, 2]] },
        ],
        marks: [{ label: text, at: [text, 1] }],
      },
    ],
  };
}
