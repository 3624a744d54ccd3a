import type { Block, BlockOf, Report } from "./document.js";
import { formatCell, formatRange, layOut, paragraphs, xValues } from "./format.js";

const BAR_LENGTH = 20;

/** GitHub-flavoured Markdown. It has no pictures, so a chart becomes a table of its numbers. */
export function renderMarkdown({ title, subtitle = "", blocks }: Report): string {
  return `${[`# ${inline(title)}`, ...prose(subtitle), ...blocks.flatMap(renderBlock)].join("\n\n")}\n`;
}

/**
 * Escapes text as one line, so that no renderer takes it for markup, HTML or a link. An underscore inside a word is
 * safe.
 */
function inline(text: string): string {
  return text
    .replace(/\s+/g, " ")
    .trim()
    .replace(/[\\`*[\]|~#$@]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|:(?=\/\/)|(?<=www)\./giu, "\\$&")
    .replace(/[<>]|&(?=\\?#?\w+;)/g, (character) => ({ "<": "&lt;", ">": "&gt;" })[character] ?? "&amp;");
}

/** At the start of a line, more characters have a meaning: those of lists, rules and underlined headings. */
function line(text: string): string {
  return inline(text).replace(/^(\d+(?=[.)](?: |$))|(?=[-+=:]))/, "$1\\");
}

function prose(text: string): string[] {
  return paragraphs(text).map((paragraph) => paragraph.split("\n").map(line).join("  \n"));
}

function renderBlock(block: Block): string[] {
  switch (block.type) {
    case "heading":
      return [`## ${inline(block.text)}`];
    case "text":
      return prose(block.text);
    case "figures":
      return [block.items.map(keyFigure).join("\n")];
    case "table":
      return table(block);
    case "bar":
      return table(barTable(block));
    case "line": {
      const { x, y, marks = [] } = block;
      const notes = marks.map(
        ({ label, at }) => `${label}: ${formatCell(at[0], x?.format)}, ${formatCell(at[1], y?.format)}`,
      );
      return [...table(lineTable(block)), ...notes.map(line)];
    }
  }
}

function keyFigure({ label, value, format, note }: BlockOf<"figures">["items"][number]): string {
  return `- ${line(label)}: **${inline(formatCell(value, format)) || "–"}**${note ? ` (${inline(note)})` : ""}`;
}

function table(block: BlockOf<"table">): string[] {
  const { head, body, numeric } = layOut(block);
  const row = (cells: string[]) => `| ${cells.map(inline).join(" | ")} |`;
  const lines = [row(head), row(numeric.map((isNumeric) => (isNumeric ? "---:" : "---"))), ...body.map(row)];
  return [...(block.title ? [`### ${inline(block.title)}`] : []), body.length ? lines.join("\n") : "No data"];
}

function barTable({ title, bars, format }: BlockOf<"bar">): BlockOf<"table"> {
  const longest = bars.reduce((most, { value }) => Math.max(most, value), 0) || 1;
  const hasRanges = bars.some(({ range }) => range);
  return {
    type: "table",
    title,
    columns: ["", { label: "Value", format }, ...(hasRanges ? ["Range"] : []), ""],
    rows: bars.map(({ label, value, range }) => [
      label,
      value,
      ...(hasRanges ? [range ? formatRange(range, format) : null] : []),
      "█".repeat(Math.round((Math.max(0, value) / longest) * BAR_LENGTH)),
    ]),
  };
}

function lineTable(chart: BlockOf<"line">): BlockOf<"table"> {
  const { title, x, y, series } = chart;
  // A line that has several points at one x takes a row for each.
  const lookups = series.map(({ points }) => {
    const ys = new Map<string | number, number[]>();
    for (const [at, value] of points) if (!ys.get(at)?.push(value)) ys.set(at, [value]);
    return ys;
  });
  const rowsAt = (at: string | number) => {
    const columns = lookups.map((ys) => ys.get(at) ?? []);
    const length = Math.max(...columns.map((ys) => ys.length));
    return Array.from({ length }, (_, i) => [at, ...columns.map((ys) => ys[i] ?? null)]);
  };
  return {
    type: "table",
    title,
    columns: [{ label: "", ...x }, ...series.map(({ name }) => ({ label: name, format: y?.format }))],
    rows: xValues(series.map(({ points }) => points)).xs.flatMap(rowsAt),
  };
}
