import { columnProblem, spellings } from "./columns.js";
import { isHeadless } from "./headless.js";
import { RecordReader } from "./records.js";

/** `names` are the keys of a row's values; `cells` are the header as the file has it. */
export type Header = { delimiter: string; line: number; cells: string[]; names: string[] };

/** A row that may be the header. `fit` is the share of the rows below it that have as many cells. */
type Candidate = Omit<Header, "names"> & {
  filled: number;
  fit: number;
  below: string[][];
  aboveGap: boolean;
  /** True if the row's commas have a space after them, as in a sentence. */
  isProse: boolean;
};

const DELIMITERS = ["\t", ";", ",", "|"];

/** The delimiter for a file of one column, where a comma is part of the text. */
const NO_DELIMITER = "\u001f";

/** Finds the delimiter and the header, below any title, in the first lines of a file. */
export function findHeader(head: string[], columns: string[], delimiters = DELIMITERS): Header {
  const declared = /^"?sep=(.)"?$/i.exec(head[0] ?? "")?.[1];
  const lines = declared ? ["", ...head.slice(1)] : head;
  const candidates = (declared ? [declared] : delimiters)
    .flatMap((delimiter) => candidatesIn(lines, delimiter))
    .sort((a, b) => a.line - b.line || b.filled - a.filled || b.cells.length - a.cells.length);
  if (candidates.length === 0) throw new Error("it has no header row");
  const { delimiter, line, cells } = columns.length > 0 ? byColumns(candidates, columns) : byShape(candidates);
  return { delimiter: cells.length === 1 ? NO_DELIMITER : delimiter, line, cells, names: namesOf(cells, columns) };
}

function candidatesIn(lines: string[], delimiter: string): Candidate[] {
  const records = new RecordReader(delimiter).read(lines, true);
  return records.flatMap(({ line, cells = [] }, i) => {
    if (!cells.some(Boolean)) return [];
    const below = records.slice(i + 1).flatMap((record) => (record.cells?.some(Boolean) ? [record.cells] : []));
    // pandas and R leave the column of row numbers without a name.
    const hasIndex =
      !cells[0] && below.length > 0 && below.every((row) => isNumber(row[0]) && row.length === cells.length);
    const filled = cells.filter(Boolean).length + Number(hasIndex && cells.length === 2);
    const isProse = delimiter === "," && /^[^"]*, /.test(lines[line - 1] ?? "");
    const fitting = below.filter((row) => row.length === cells.length || width(row) === width(cells));
    const aboveGap = records[i + 1]?.cells?.some(Boolean) === false;
    return { delimiter, line, cells, filled, below, aboveGap, isProse, fit: fitting.length / (below.length || 1) };
  });
}

/** The number of cells, leaving out empty ones at the end. */
export function width(cells: string[]): number {
  return cells.findLastIndex(Boolean) + 1;
}

function byColumns(candidates: Candidate[], columns: string[]): Candidate {
  const found = ({ cells }: Candidate): number => columns.filter((column) => spellings(column, cells)[0]).length;
  const complete = candidates
    .filter((row) => found(row) === columns.length)
    .filter((row) => columns.length > 1 || !isData(row, columns[0] as string, candidates));
  // A title or an export's details may hold a column's name too, but not above rows of its own shape.
  const header = complete.find(isTable) ?? complete[0] ?? candidates.find(isTable) ?? (candidates[0] as Candidate);
  const problem = columnProblem(columns, header.cells, "column");
  if (problem) throw new Error(isHeadless(header.cells, header.below) ? `${problem}; ${noHeader(header)}` : problem);
  return header;
}

function noHeader({ line }: Candidate): string {
  return `line ${line} looks like data, not a header; add a first line that names the columns`;
}

function isTable({ filled, fit, below }: Candidate): boolean {
  return filled > 1 && (fit > 0.5 || below.length === 0);
}

/**
 * A data cell may equal a column's name, such as "text". Its row is not the header if it fits a table that began above.
 */
function isData(row: Candidate, column: string, candidates: Candidate[]): boolean {
  const above = candidates.filter((other) => other.line < row.line && other.filled >= row.filled && isTable(other));
  const joined = above.filter((other) => !isSetApart(other, row, candidates));
  const at = row.cells.indexOf(spellings(column, row.cells)[0] as string);
  const recurs = row.below.some((cells) => cells[at] === row.cells[at] && cells.join() !== row.cells.join());
  return joined.length > 2 || (joined.length > 0 && (recurs || row.cells.some(isNumber)));
}

function isNumber(cell = ""): boolean {
  return /^[-+]?\d[\d.,]*$/.test(cell);
}

function isSetApart(upper: Candidate, lower: Candidate, candidates: Candidate[]): boolean {
  return candidates.some(({ line, aboveGap }) => aboveGap && line >= upper.line && line < lower.line);
}

/** With no names to look for, the header is the first row that is as wide as the rows below it. */
function byShape(candidates: Candidate[]): Candidate {
  const first = candidates[0] as Candidate;
  const table = candidates.find((row) => isTable(row) && !isPreamble(row, candidates));
  // Rows that do not fit the first are bad rows or text with commas, unless the first looks like a title.
  const header = table && (table.line === first.line || isPreamble(first, candidates)) ? table : first;
  const mayBeTitle = table && (table.fit === 1 || (isPhrase(first) && table.line === first.line + 1));
  if (header === first && first.filled === 1 && mayBeTitle) {
    throw new Error(`line ${first.line} may be a title or the only column's name; remove it, or name a column to read`);
  }
  const rival = candidates.find((row) => row.line > header.line && looksLikeHeader(row, header, candidates));
  if (rival) throw new Error(`the header may be line ${header.line} or line ${rival.line}; name a column to read`);
  const unnamed = header.cells.findIndex((name, i) => i > 0 && !name && header.below.some((row) => row[i]));
  if (unnamed > 0) throw new Error(`column ${unnamed + 1} has no name in the header on line ${header.line}`);
  if (isHeadless(header.cells, header.below)) throw new Error(`${noHeader(header)}, or name a column if it has them`);
  return header;
}

/**
 * Whether a row follows a gap and has a name above a column of numbers. Only this tells a header from a title as wide
 * as the table.
 */
function looksLikeHeader(row: Candidate, header: Candidate, candidates: Candidate[]): boolean {
  if (row.delimiter !== header.delimiter || row.below.length === 0 || /\d/.test(row.cells.join())) return false;
  const namesNumbers = row.cells.some((cell, i) => cell && row.below.every((cells) => isNumber(cells[i])));
  return namesNumbers && row.cells.join() !== header.cells.join() && isSetApart(header, row, candidates);
}

/**
 * Whether a row is a title or an export's details: narrower than the table below, and either separated from it or a
 * single phrase.
 */
function isPreamble(row: Candidate, candidates: Candidate[]): boolean {
  const table = candidates.find(({ line, filled, fit }) => line > row.line && filled > row.filled && fit > 0.5);
  if (!table) return false;
  if (isSetApart(row, table, candidates)) return true;
  if (row.filled > 1) return false;
  // A padded title ends in empty cells. A header may begin with one.
  if (row.cells.length > 1) return width(row.cells) < width(table.cells) || table.filled > 2;
  // A phrase may also name the only column, whose text holds commas.
  return isPhrase(row) && !table.isProse && table.below.length + 1 >= table.line - row.line;
}

function isPhrase({ cells }: Candidate): boolean {
  return cells.join().includes(" ");
}

function namesOf(cells: string[], columns: string[]): string[] {
  const wanted = new Map(columns.map((column) => [spellings(column, cells)[0], column]));
  return cells.slice(0, width(cells)).map((cell, i) => {
    return cell && cells.indexOf(cell) === i ? (wanted.get(cell) ?? cell) : `column ${i + 1}`;
  });
}
