import { CsvError, type Options, parse } from "csv-parse/sync";
import { DEFAULT_MAX_PAYLOAD } from "../../protocol/json.js";

/** `cells` is missing when the record opens a quote and does not close it properly. */
export type CsvRecord = { line: number; cells?: string[] };

/** Lines given to the parser at once. It starts again after each stray quote, which must stay cheap. */
const WINDOW = 200;
/** A quote that is still open after this many lines is taken for a stray one. */
const MAX_CELL_LINES = 100_000;

/** Turns lines into records. A stray quote costs one line: left alone, it would swallow the rows that follow it. */
export class RecordReader {
  private readonly options: Options;
  private pending: string[] = [];
  private line = 1;
  private window = WINDOW;

  constructor(delimiter: string) {
    this.options = { delimiter, record_delimiter: "\n", relax_column_count: true, trim: true };
  }

  /** Gives the records that are now complete. `last` says that no more lines follow. */
  read(lines: string[], last: boolean): CsvRecord[] {
    const records: CsvRecord[] = [];
    for (const line of lines) this.pending.push(line);
    let at = 0;
    const take = (cells: string[] | undefined, lineCount: number): void => {
      records.push({ line: this.line, cells });
      this.line += lineCount;
      at += lineCount;
      this.window = WINDOW;
    };
    // A cell of many lines is parsed again only once the lines on hand have doubled.
    while (at < this.pending.length && (last || this.window === WINDOW || this.pending.length - at >= this.window)) {
      const start = at;
      const end = Math.min(at + this.window, this.pending.length);
      const text = `${this.pending.slice(at, end).join("\n")}\n`;
      const failure = this.parse(text, (cells, endLine) => take(cells, start + endLine - at));
      if (!failure) continue;
      const moreFollows = !last || end < this.pending.length;
      const tooLong = end - start > MAX_CELL_LINES || text.length > DEFAULT_MAX_PAYLOAD;
      if (failure.code !== "CSV_QUOTE_NOT_CLOSED" || !moreFollows || tooLong) {
        take(this.parseLoosely(this.pending[at] as string), 1);
      } else if (at === start) {
        if (end - at < this.window) break;
        this.window *= 2;
      }
    }
    this.pending = this.pending.slice(at);
    return records;
  }

  /** Takes quotes inside a cell as text, as in `a 27" screen`. */
  private parseLoosely(line: string): string[] | undefined {
    let record: string[] | undefined;
    const keep = (cells: string[]): void => {
      record = cells;
    };
    this.parse(line, keep, { relax_quotes: true });
    return record;
  }

  private parse(text: string, take: (cells: string[], endLine: number) => void, more?: Options): CsvError | undefined {
    try {
      parse(text, { ...this.options, ...more, on_record: (cells, { lines }) => void take(cells, lines) });
      return undefined;
    } catch (error) {
      if (error instanceof CsvError) return error;
      throw error;
    }
  }
}
