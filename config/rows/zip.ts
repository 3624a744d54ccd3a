import { type Unzipped, unzipSync } from "fflate";
import { requireFit } from "./whole.js";

/** An XLSX workbook is itself a zip. */
export type Packed = { workbook: Buffer } | { name: string; chunks: AsyncIterable<Uint8Array> };

const ROWS_FILE = /\.(csv|tsv|jsonl|ndjson|json|ya?ml|xlsx)$/i;
const WORKBOOK = "xl/workbook.xml";
/** Only these parts of a workbook are unpacked, so only their size is limited. */
export const XML_PART = /\.(xml|rels)$/;
const HIDDEN = /(^|\/)(\.|__MACOSX\/)|\/$/;
const OTHER_DOCUMENTS: Record<string, string> = {
  "word/document.xml": "it is a Word document, which has no rows",
  "xl/workbook.bin": "it is a binary workbook; save it as XLSX",
  "META-INF/manifest.xml": "it is an OpenDocument file; save it as XLSX or CSV",
};
const MAX_CELLS = 20_000_000;
const CHUNK = 2 ** 16;

/** Finds the one file of rows in a zip. Sizes are checked before anything is unpacked. */
export function unpack(zip: Buffer, isInner = false): Packed {
  const sizes = new Map<string, number>();
  unzip(zip, (name, size) => !sizes.set(name, size));
  if (sizes.has(WORKBOOK)) {
    requireFit([...sizes].reduce((sum, [name, size]) => sum + (XML_PART.test(name) ? size : 0), 0));
    const sheets = unzip(zip, (name) => /^xl\/worksheets\/[^/]+\.xml$/.test(name));
    for (const sheet of Object.values(sheets)) requireCompact(Buffer.from(sheet).toString("latin1"));
    return { workbook: zip };
  }
  for (const [name, cause] of Object.entries(OTHER_DOCUMENTS)) if (sizes.has(name)) throw new Error(cause);

  const names = [...sizes.keys()].filter((name) => !HIDDEN.test(name));
  const [name, ...others] = names.filter((name) => ROWS_FILE.test(name));
  if (name === undefined || others.length > 0 || isInner) {
    const shown = (name === undefined ? names : [name, ...others]).slice(0, 8).join(", ") || "nothing";
    throw new Error(`it is a zip that holds ${shown}; unpack it, and name the one file of rows to read`);
  }
  requireFit(sizes.get(name) as number);
  const bytes = unzip(zip, (each) => each === name)[name] as Uint8Array;
  return /\.xlsx$/i.test(name) ? unpack(Buffer.from(bytes), true) : { name, chunks: chunksOf(bytes) };
}

/** The reader fills the whole rectangle up to the farthest value, so one stray cell could use up all memory. */
function requireCompact(sheet: string): void {
  let [rows, columns] = [0, 0];
  for (const [, letters = "", row] of sheet.matchAll(/[<:]c [^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!\/)>/g)) {
    rows = Math.max(rows, Number(row));
    columns = Math.max(
      columns,
      [...letters].reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0),
    );
    if (rows * columns > MAX_CELLS) {
      throw new Error(
        `a sheet spans over ${MAX_CELLS} cells, as far as ${letters}${row}; delete stray cells, or save it as CSV`,
      );
    }
  }
}

function unzip(zip: Buffer, isWanted: (name: string, size: number) => boolean): Unzipped {
  try {
    return unzipSync(zip, { filter: ({ name, originalSize }) => isWanted(name, originalSize) });
  } catch (cause) {
    throw new Error(`it is a zip or workbook that is damaged or has a password (${(cause as Error).message})`, {
      cause,
    });
  }
}

async function* chunksOf(bytes: Uint8Array): AsyncIterable<Uint8Array> {
  for (let start = 0; start < bytes.length; start += CHUNK) yield bytes.subarray(start, start + CHUNK);
}
