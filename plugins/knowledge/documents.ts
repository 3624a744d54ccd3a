// Runs in the pool, since reading a large file would hold up the event loop.
import { readFile } from "node:fs/promises";
import { basename, extname } from "node:path";
import { spellings } from "../../config/rows/columns.js";
import { readRows } from "../../config/rows/index.js";
import { whyUnreadable } from "../../config/unreadable.js";
import type { JsonObject } from "../../protocol/json.js";
import { pooled } from "../../protocol/pool/pool.js";
import { termsOf } from "../stores/terms.js";
import { type Content, fromHtml, fromMarkdown, READERS } from "./formats.js";
import { passagesOf } from "./passages.js";

/** `terms` are joined by spaces, which is far cheaper to copy and to store than a list. */
export type Passage = { text: string; terms: string; vector?: Float32Array };
export type Document = { source: string; title: string; passages: Passage[] };

export type Columns = { text?: string; title?: string; source?: string };

/** `source` is the file's name for users. A file with `columns` holds one document in each row. */
export type SourceFile = { path: string; source: string; columns?: Columns };

/** `problems` are the rows that were skipped, and `error` is why the whole file was. */
export type Parsed = { documents: Document[]; problems: string[] } | { error: string };

/** The columns that are looked for when the config names none. */
const USUAL_COLUMNS = {
  text: ["text", "content", "body", "answer"],
  title: ["title", "question", "subject"],
  source: ["source", "id", "url"],
};

const HTML_TAG = /<\/(p|div|h\d|li|table)>/i;

export const parseInPool = pooled(import.meta.url, parseFiles);

export async function parseFiles(files: SourceFile[]): Promise<Parsed[]> {
  const parsed: Parsed[] = [];
  for (const file of files) {
    const parse = file.columns ? parseRows(file, file.columns) : parseDocument(file);
    parsed.push(await parse.catch((error) => ({ error: whyUnreadable(error) })));
  }
  return parsed;
}

/** What is searched and embedded: a passage often makes sense only under its document's title. */
export function titled(title: string, text: string): string {
  return text.startsWith(title) ? text : `${title}\n${text}`;
}

function documentOf(source: string, { title = "", sections }: Content): Document {
  const passages = sections
    .flatMap(passagesOf)
    .map((text) => ({ text, terms: termsOf(titled(title, text)).join(" ") }));
  return { source, title, passages };
}

async function parseDocument({ path, source }: SourceFile): Promise<Parsed> {
  const extension = extname(source);
  const read = READERS[extension.toLowerCase()];
  if (!read) throw new Error("only Markdown, HTML, PDF and text are read");
  const { title = basename(source, extension), sections } = await read(await readFile(path));
  return { documents: [documentOf(source, { title, sections })], problems: [] };
}

async function parseRows({ path, source }: SourceFile, columns: Columns): Promise<Parsed> {
  const [documents, problems]: [Document[], string[]] = [[], []];
  const cell = (values: JsonObject, role: keyof Columns): string | undefined => {
    const usual = (): string | undefined =>
      USUAL_COLUMNS[role].flatMap((name) => spellings(name, Object.keys(values)))[0];
    const value = values[columns[role] ?? usual() ?? ""];
    return ["string", "number"].includes(typeof value) ? String(value).trim() || undefined : undefined;
  };
  for await (const row of readRows(path, { columns: Object.values(columns) })) {
    const text = "values" in row ? cell(row.values, "text") : undefined;
    if (!text || "error" in row) {
      problems.push(`line ${row.line}: ${"error" in row ? row.error : "it has no text"}`);
      continue;
    }
    const { title, sections } = HTML_TAG.test(text) ? fromHtml(text) : await fromMarkdown(text);
    const name = cell(row.values, "source") ?? `${source}:${row.line}`;
    documents.push(documentOf(name, { title: cell(row.values, "title") ?? title, sections }));
  }
  if (documents.length === 0) throw new Error(`no row of ${source} has text; name its column in columns.text`);
  return { documents, problems };
}
