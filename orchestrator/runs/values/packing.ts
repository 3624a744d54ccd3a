// Splits JSON into pieces that are named by their content, so that equal parts of different values are stored once.
// In packed JSON, `{ "#": name }` stands for a piece, and `{ "*": name }` in an array for the items of one. A key that
// begins with either sign gets one more "#" before it.
import { isJsonObject, type Json } from "../../../protocol/json.js";
import { digest } from "../../dispatch/journal/keys.js";

/** A piece's `height` is above that of every piece that it refers to. */
export type Piece = { value: Json; refs: string[]; height: number };

/** A table of many rows would become as many records. Past this number of pieces, it is stored as one. */
const MAX_PIECES = 4000;
const MAX_GROUP = 16;

class TooManyPieces extends Error {}

export function nameOf(value: Json): string {
  return digest(JSON.stringify(value));
}

export class Packer {
  readonly pieces = new Map<string, Piece>();

  /** Whatever takes `unit` characters or more becomes a piece. */
  constructor(private readonly unit: number) {}

  pack(value: Json): Json {
    const earlier = new Map(this.pieces);
    try {
      return typeof value === "string" ? this.part(value) : this.inside(value);
    } catch (error) {
      if (!(error instanceof TooManyPieces)) throw error;
      for (const name of this.pieces.keys()) if (!earlier.has(name)) this.pieces.delete(name);
      return { "#": this.add(escaped(value)) };
    }
  }

  private part(value: Json): Json {
    const packed = this.inside(value);
    const text = JSON.stringify(packed);
    // Only text and long containers pay for a record of their own.
    const least = typeof packed === "string" ? this.unit : 2 * this.unit;
    return text.length < least ? packed : { "#": this.add(packed, text) };
  }

  private inside(value: Json): Json {
    if (this.pieces.size > MAX_PIECES) throw new TooManyPieces();
    if (Array.isArray(value)) return this.grouped(value.map((item) => this.part(item)));
    return isJsonObject(value) ? mapFields(value, escapeKey, (field) => this.part(field)) : value;
  }

  /**
   * Gathers items into groups, and those into groups again. An item's content decides whether a group ends with it, so
   * a list that has grown, or has lost its start, keeps most of its groups.
   */
  private grouped(items: Json[]): Json[] {
    const groups: Json[] = [];
    let [open, size] = [[] as Json[], 0];
    for (const item of items) {
      const text = JSON.stringify(item);
      open.push(item);
      size += text.length;
      if (open.length < 2 || size < this.unit) continue;
      if (size < MAX_GROUP * this.unit && digest(text).charCodeAt(0) % 2) continue;
      if (this.pieces.size > MAX_PIECES) throw new TooManyPieces();
      groups.push({ "*": this.add(open) });
      [open, size] = [[], 0];
    }
    return groups.length > 1 ? [...this.grouped(groups), ...open] : [...groups, ...open];
  }

  private add(value: Json, text = JSON.stringify(value)): string {
    const [name, refs] = [digest(text), refsIn(value)];
    const height = refs.reduce((most, ref) => Math.max(most, (this.pieces.get(ref) as Piece).height + 1), 0);
    this.pieces.set(name, { value, refs, height });
    return name;
  }
}

/** The names of the pieces that packed JSON refers to directly. */
export function refsIn(packed: Json | undefined, found: string[] = []): string[] {
  if (typeof packed !== "object" || packed === null) return found;
  const name = refOf(packed, "#") ?? refOf(packed, "*");
  if (name) found.push(name);
  else for (const item of Object.values(packed)) refsIn(item, found);
  return found;
}

export function unpack(packed: Json, pieces: Map<string, Json>): Json {
  const expand = (name: string) => unpack(pieces.get(name) as Json, pieces);
  if (Array.isArray(packed)) {
    return packed.flatMap((item) => {
      const group = refOf(item, "*");
      return group ? (expand(group) as Json[]) : [unpack(item, pieces)];
    });
  }
  if (!isJsonObject(packed)) return packed;
  const name = refOf(packed, "#");
  return name ? expand(name) : mapFields(packed, unescapeKey, (field) => unpack(field, pieces));
}

function refOf(value: Json, sign: "#" | "*"): string | undefined {
  return isJsonObject(value) ? (value[sign] as string | undefined) : undefined;
}

const escapeKey = (key: string) => (key[0] === "#" || key[0] === "*" ? `#${key}` : key);
const unescapeKey = (key: string) => (key[0] === "#" ? key.slice(1) : key);

function escaped(value: Json): Json {
  if (Array.isArray(value)) return value.map(escaped);
  return isJsonObject(value) ? mapFields(value, escapeKey, escaped) : value;
}

function mapFields(value: Record<string, Json>, rename: (key: string) => string, change: (field: Json) => Json): Json {
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields.map(([key, field]) => [rename(key), change(field)]));
}
