import type Database from "libsql";
import { read, transaction } from "./sqlite-locks.js";
import { type Statement, SWEEP_PATH } from "./sqlite-tables.js";

/** Pages in one step, which holds the write lock for a few milliseconds. */
const STEP = 512;
/** The size of the header, for each type of b-tree page in SQLite's file format. */
const HEADER_SIZES: Record<number, number | undefined> = { 2: 12, 5: 12, 10: 8, 13: 8 };
/** The lowest byte of text. The first byte of a cell pointer is below it. */
const SPACE = 0x20;

const STATEMENTS = {
  isDue: `SELECT 1 FROM records WHERE path = '${SWEEP_PATH}'`,
  next: `SELECT value FROM records WHERE path = '${SWEEP_PATH}' AND key = 'next'`,
  setNext: `REPLACE INTO records (path, key, value) VALUES ('${SWEEP_PATH}', 'next', ?)`,
  drop: `DELETE FROM records WHERE path = '${SWEEP_PATH}' AND key = ?`,
  layout: "SELECT page_count, auto_vacuum FROM pragma_page_count, pragma_auto_vacuum",
  read: "SELECT data FROM sqlite_dbpage WHERE pgno = ?",
  write: "UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?",
};

/**
 * Zeroes old copies of records. When SQLite moves a record to another page, it may leave a copy in the unused middle of
 * the first, which `secure_delete` never visits. So a clear is followed by a pass over all pages. The pass keeps its
 * place in the database, so that any process can go on with it.
 */
export class Sweep {
  private readonly prepared = new Map<string, Statement>();

  constructor(private readonly db: Database.Database) {}

  isDue(): boolean {
    return this.row("isDue") !== undefined;
  }

  step(): void {
    transaction(this.db, () => {
      const [pages, hasPointerMaps] = this.row("layout") as [number, number];
      const next = this.row("next")?.[0];
      // A clear that comes during a pass gets a new one.
      if (next === undefined && !this.sql("drop").run(["due"]).changes) return;
      // The pointer maps of `auto_vacuum`, which this store never turns on, would pass for b-tree pages.
      let number = hasPointerMaps ? 1 : Math.min(pages, Number(next ?? pages));
      for (const end = Math.max(1, number - STEP); number > end; number--) {
        const [page] = this.row("read", number) as [Buffer];
        const unused = unusedPart(page, pages);
        if (!unused?.some((byte, at) => at % 2 === 0 && byte >= SPACE)) continue;
        unused.fill(0);
        this.sql("write").run([page, number]);
      }
      if (number > 1) this.sql("setNext").run([String(number)]);
      else this.sql("drop").run(["next"]);
    });
  }

  private row(name: keyof typeof STATEMENTS, ...parameters: unknown[]): unknown[] | undefined {
    return read(this.db, () => this.sql(name).raw().get(parameters) as unknown[] | undefined);
  }

  private sql(name: keyof typeof STATEMENTS): Statement {
    if (!this.prepared.has(name)) this.prepared.set(name, this.db.prepare(STATEMENTS[name]));
    return this.prepared.get(name) as Statement;
  }
}

/** The bytes between a b-tree page's cell pointers and its cells. Any other page in use begins with a page number. */
function unusedPart(page: Buffer, pages: number): Buffer | undefined {
  const header = HEADER_SIZES[page.readUInt8(0)];
  if (!header || page.readUInt32BE(0) <= pages) return undefined;
  return page.subarray(header + 2 * page.readUInt16BE(3), page.readUInt16BE(5));
}
