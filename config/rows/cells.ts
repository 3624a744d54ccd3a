// A workbook's cells become text, as in a CSV file, so that both give the same rows.
import { strFromU8, strToU8, unzipSync, zipSync } from "fflate";
import { XML_PART } from "./zip.js";

/** A workbook stores a time or a duration as a date just after `dayZero`. */
export type Calendar = { dayZero: number; hasDurations: boolean };

const HOUR = 3_600_000;
/** The reader does not give a cell's format. In a workbook that has durations, a date this early is taken for one. */
const MAX_DURATION = 10_000 * HOUR;
/** A format such as [h]:mm, which counts past a day. Number 46 is the built-in one. */
const ELAPSED_FORMAT = /formatCode="[^"]*\[(h+|m+|s+)\]|numFmtId="46"/i;
/** A format whose fields touch, as in yyyymmdd or ddmmmyy hhmm. One with a digit's place in it is a number's. */
const JOINED_FORMAT =
  /(?<=formatCode=")(?=[^"]*?([ymdhs])(?!\1)[ymdhs])(?:\[\$-[\w,-]+\])?[ymdhst\\ ./:_-]+(?:;@)?(?=")/gi;
const STYLES = "xl/styles.xml";

function partOf(workbook: Buffer, path: string): string {
  return strFromU8(unzipSync(workbook, { filter: ({ name }) => name === path })[path] ?? new Uint8Array());
}

/** The reader takes a date for a plain number unless the fields of its format stand apart. */
export function withPlainDateFormats(workbook: Buffer): Buffer {
  const styles = partOf(workbook, STYLES);
  const plain = styles.replace(JOINED_FORMAT, "yyyy-mm-dd");
  if (plain === styles) return workbook;
  const parts = unzipSync(workbook, { filter: ({ name }) => XML_PART.test(name) });
  return Buffer.from(zipSync({ ...parts, [STYLES]: strToU8(plain) }, { level: 0 }));
}

export function calendarOf(workbook: Buffer): Calendar {
  const isFrom1904 = /\bdate1904="(1|true)"/.test(partOf(workbook, "xl/workbook.xml"));
  return {
    dayZero: isFrom1904 ? Date.UTC(1904, 0, 1) : Date.UTC(1899, 11, 30),
    hasDurations: ELAPSED_FORMAT.test(partOf(workbook, STYLES)),
  };
}

/** Excel keeps 15 digits of a number, and writes the binary noise that follows them. */
export function numberText(written: string): string {
  return /^-?\d+$/.test(written) ? written : String(Number(Number(written).toPrecision(15)));
}

export function cellText(cell: unknown, { dayZero, hasDurations }: Calendar): string {
  if (!(cell instanceof Date)) return String(cell ?? "");
  const time = Math.round(cell.getTime() / 1000) * 1000;
  const elapsed = time - dayZero;
  const isTime = hasDurations ? Math.abs(elapsed) < MAX_DURATION : elapsed >= 0 && elapsed < 48 * HOUR;
  if (!isTime) return new Date(time).toISOString().slice(0, 19).replace("T00:00:00", "");
  // A clock's format shows no whole days, so a time past midnight starts again at zero.
  const length = hasDurations ? Math.abs(elapsed) : elapsed % (24 * HOUR);
  const hours = String(Math.floor(length / HOUR)).padStart(2, "0");
  return `${elapsed < 0 ? "-" : ""}${hours}${new Date(length).toISOString().slice(13, 19)}`;
}
