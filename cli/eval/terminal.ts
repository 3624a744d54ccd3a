import type { ProgressListener } from "../../evaluation/types.js";
import type { Block, BlockOf, Report } from "../../plugins/report/document.js";
import { formatCell, formatRange, layOut } from "../../plugins/report/format.js";
import { printable } from "../print.js";

/** Keeps one progress line on stderr, if stderr is a terminal. */
export const showProgress: ProgressListener = (progress) => {
  const text = progress ? `${progress.activity}: ${Math.floor((100 * progress.done) / progress.total)}%` : "";
  if (process.stderr.isTTY) process.stderr.write(`\x1b[K${text}\r`);
};

/** A report as plain text. Line charts are left to the HTML. */
export function renderText({ title, subtitle, blocks }: Report): string {
  const sections = [[title, subtitle ?? ""], ...blocks.map(linesOf)].filter((lines) => lines.length > 0);
  return printable(sections.map((lines) => lines.map((line) => line.trimEnd()).join("\n")).join("\n\n"));
}

function linesOf(block: Block): string[] {
  switch (block.type) {
    case "heading":
      return [`# ${block.text}`];
    case "line":
      return [];
    case "text":
      return block.text.split("\n");
    case "figures": {
      const rows = block.items.map(({ label, value, format, note = "" }) => [label, formatCell(value, format), note]);
      return aligned(rows, [false, true]);
    }
    case "bar": {
      const { bars, format } = block;
      const rows = bars.map(({ label, value, range }) => [
        label,
        formatCell(value, format),
        range ? formatRange(range, format) : "",
      ]);
      return titled(block, aligned(rows, [false, true]));
    }
    case "table": {
      const { head, body, numeric } = layOut(block);
      return titled(block, aligned([head, ...body], numeric));
    }
  }
}

function titled({ title = "" }: BlockOf<"bar" | "table">, lines: string[]): string[] {
  return [title, ...lines.map((line) => `  ${line}`)];
}

function aligned(rows: string[][], toRight: boolean[]): string[] {
  const widths = (rows[0] ?? []).map((_, i) => Math.max(...rows.map((row) => widthOf(row[i] ?? ""))));
  const pad = (cell: string, i: number) => {
    const gap = " ".repeat((widths[i] as number) - widthOf(cell));
    return toRight[i] ? gap + cell : cell + gap;
  };
  return rows.map((row) => row.map(pad).join("  "));
}

/** CJK and full-width characters take two columns. */
function widthOf(text: string): number {
  return text.length + (text.match(/[\u2e80-\ud7a3\uff01-\uff60]/g)?.length ?? 0);
}
