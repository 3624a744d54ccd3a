// A workbook's cells become text, as in a CSV file, so that both give the same rows.
import { strFromU8, unzipSync } from "fflate";

/** A workbook stores a time or a duration as a date just after `dayZero`. */
export type Calendar = { dayZero: number; hasDurations: boolean };

const HOUR = 3_600_000;
/** The reader does not give a cell's format. In a workbook that has durations, a date this early is taken for one. */
const MAX_DURATION = 10_000 * HOUR;
/** A format such as [h]:mm, which counts past a day. Number 46 is the built-in one. */
const ELAPSED_FORMAT = /formatCode="[^"]*\[(h+|m+|s+)\]|numFmtId="46"/i;

export function calendarOf(workbook: Buffer): Calendar {
  const parts = unzipSync(workbook, { filter: ({ name }) => name === "xl/workbook.xml" || name === "xl/styles.xml" });
  const textOf = (name: string): string => strFromU8(parts[name] ?? new Uint8Array());
  const isFrom1904 = /\bdate1904="(1|true)"/.test(textOf("xl/workbook.xml"));
  return {
    dayZero: isFrom1904 ? Date.UTC(1904, 0, 1) : Date.UTC(1899, 11, 30),
    hasDurations: ELAPSED_FORMAT.test(textOf("xl/styles.xml")),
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
