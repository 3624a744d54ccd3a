// Real and varied English, for the rows that repeated text would flatter: this project's manual and its code comments.
import { readdirSync, readFileSync } from "node:fs";
import { local } from "./children.mjs";

const SOURCES = ["orchestrator", "agents", "plugins", "protocol", "workers", "server", "config", "cli"];

function filesIn(folder, ending) {
  const names = readdirSync(local(`../${folder}`), { recursive: true }).filter((name) => name.endsWith(ending));
  return names.sort().map((name) => readFileSync(local(`../${folder}/${name}`), "utf8"));
}

/** Sentences, each of them once, without code blocks and tables. */
export function sentences() {
  const pages = filesIn("docs", ".md").map((page) => page.replace(/^```[\s\S]*?^```|^[|#].*$/gm, ""));
  const comments = SOURCES.flatMap((folder) => filesIn(folder, ".ts")).flatMap((source) =>
    [...source.matchAll(/^\s*(?:\/\/|\/\*\*|\*) (.*?)(?: \*\/)?$/gm)].map(([, comment]) => comment),
  );
  const text = [...pages, ...comments].join(" ").replace(/\s+/g, " ");
  return [...new Set(text.split(/(?<=[.?]) /))];
}
