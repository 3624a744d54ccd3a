// Splits JSON into pieces that are named by their content, so that equal parts of different values are stored once.
// In packed JSON, `{ "#": name }` stands for a piece, and `{ "*": name }` in an array for the items of one. A key that
// begins with either sign gets one more "#" before it.
import { isJsonObject, type Json, type JsonObject } from "../../../protocol/json.js";
import { digest } from "../../dispatch/journal/keys.js";

/** A table of many rows would become as many records. Past this number of pieces, a value is stored as one. */
const MAX_PIECES = 4000;
/** In units. */
const MAX_GROUP = 16;

export function nameOf(value: Json): string {
  return digest(JSON.stringify(value));
}

/**
 * Packs a value, and adds the JSON text of its pieces to `pieces`, by name. Whatever takes `unit` characters or more
 * becomes a piece.
 */
export function pack(value: Json, unit: number, pieces: Map<string, string>): Json {
  let packer = new Packer(unit);
  let text = packer.part(value, true);
  if (packer.pieces.size > MAX_PIECES) {
    packer = new Packer(Infinity);
    text = packer.refer("#", packer.part(value, true));
  }
  for (const [name, piece] of packer.pieces) pieces.set(name, piece);
  return JSON.parse(text);
}

/** Works on JSON text, since most pieces are stored already and only need to be named. */
class Packer {
  readonly pieces = new Map<string, string>();

  constructor(private readonly unit: number) {}

  part(value: Json | undefined, isWhole = false): string {
    if (typeof value !== "object" || value === null) {
      const text = JSON.stringify(value ?? null);
      return text.length < this.unit ? text : this.refer("#", text);
    }
    // The attempt has failed, and its text will not be used.
    if (this.pieces.size > MAX_PIECES) return "";
    const text = Array.isArray(value) ? `[${this.grouped(value.map((item) => this.part(item)))}]` : this.fields(value);
    // Containers repeat less often than texts do, so it takes a longer one to pay for a record.
    return isWhole || text.length < 2 * this.unit ? text : this.refer("#", text);
  }

  refer(sign: "#" | "*", text: string): string {
    const name = digest(text);
    this.pieces.set(name, text);
    return `{"${sign}":"${name}"}`;
  }

  private fields(value: JsonObject): string {
    let text = "";
    for (const key of Object.keys(value)) {
      if (value[key] !== undefined) text += `${text && ","}${JSON.stringify(escapeKey(key))}:${this.part(value[key])}`;
    }
    return `{${text}}`;
  }

  /**
   * Gathers items into groups, and those into groups again. An item's content decides whether a group ends with it, so
   * a list that has grown, or has lost its start, keeps most of its groups.
   */
  private grouped(items: string[]): string[] {
    const groups: string[] = [];
    let [first, size] = [0, 0];
    for (let i = 0; i < items.length && this.pieces.size <= MAX_PIECES; i++) {
      const item = items[i] as string;
      size += item.length;
      if (i === first || size < this.unit || (size < MAX_GROUP * this.unit && !endsGroup(item))) continue;
      groups.push(this.refer("*", `[${items.slice(first, i + 1)}]`));
      [first, size] = [i + 1, 0];
    }
    return first === 0 ? items : [...this.grouped(groups), ...items.slice(first)];
  }
}

/** True for about half of all texts. */
function endsGroup(item: string): boolean {
  let sum = 0;
  for (let i = 0; i < item.length; i++) sum += item.charCodeAt(i);
  return sum % 2 === 0;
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
  if (name) return expand(name);
  return Object.fromEntries(Object.entries(packed).map(([key, field]) => [unescapeKey(key), unpack(field, pieces)]));
}

function refOf(value: Json, sign: "#" | "*"): string | undefined {
  return isJsonObject(value) ? (value[sign] as string | undefined) : undefined;
}

const escapeKey = (key: string) => (key[0] === "#" || key[0] === "*" ? `#${key}` : key);
const unescapeKey = (key: string) => (key[0] === "#" ? key.slice(1) : key);
