// Says which runs of a block have a term. Terms are kept as 21-bit hashes, from which no forgotten text can be read back,
// so a few runs that lack the term are found too.

/** Nearly every search names one of these fields, so each has a part of its own, which stays small. */
const OWN_PART = /^(status|agent|inConversation|decidedBy)=/;
/** Most runs with one of these statuses are soon rewritten. Each has a part of its own, to be dropped when all have been. */
const TRANSIENT = /^status=(queued|running|paused)$/;
const BUCKETS = 64;
/** Above this many runs, a bitmap is shorter than a list of positions. */
const DENSE = 64;
/** Each position as it is written: two digits in base 36. */
const POSITIONS = Array.from({ length: 36 ** 2 }, (_, at) => at.toString(36).padStart(2, "0"));

/** Where a term's runs are written: in which part of a block, and after which tag in it. */
export type Address = { part: string; tag: string; isTransient: boolean };

function hashOf(term: string): number {
  let fnv = 0x811c9dc5;
  for (let at = 0; at < term.length; at++) fnv = Math.imul(fnv ^ term.charCodeAt(at), 0x01000193);
  return fnv >>> 11;
}

export function addressOf(term: string): Address {
  const hash = hashOf(term);
  const isTransient = TRANSIENT.test(term);
  const part = (isTransient ? term : OWN_PART.exec(term)?.[1]) ?? `terms-${hash % BUCKETS}`;
  return { part, isTransient, tag: ` ${Math.floor(hash / BUCKETS).toString(36)}:` };
}

/** Gathers the terms of a block's runs, and writes its parts. */
export class Postings {
  /** A word is kept under its hash, which is all that its address holds. Looking up a new string is far slower. */
  private readonly positions = new Map<string | number, { term: string; list: number[] }>();

  /** `at` is the run's position in the block. Runs are added in order. */
  add(at: number, terms: string[]): void {
    for (const term of terms) {
      const key = term.includes("=") ? term : hashOf(term);
      const list = this.positions.get(key)?.list;
      if (!list) this.positions.set(key, { term, list: [at] });
      else if (list[list.length - 1] !== at) list.push(at);
    }
  }

  parts(): Record<string, string> {
    const pieces = new Map<string, string[]>();
    for (const { term, list } of this.positions.values()) {
      const { part, tag } = addressOf(term);
      if (!pieces.has(part)) pieces.set(part, []);
      const written = pieces.get(part) as string[];
      written.push(tag);
      if (list.length > DENSE) written.push("#", hexOf(list));
      else for (const at of list) written.push(POSITIONS[at] as string);
    }
    return Object.fromEntries([...pieces].map(([part, written]) => [part, written.join("")]));
  }
}

/** The runs under a tag, as a bitmap of their positions. Several terms may share the tag. */
export function readPostings(part: string, tag: string): bigint {
  let found = 0n;
  for (let at = part.indexOf(tag); at >= 0; at = part.indexOf(tag, at + 1)) {
    const end = part.indexOf(" ", at + 1);
    const runs = part.slice(at + tag.length, end < 0 ? undefined : end);
    const listed = () => (runs.match(/../g) ?? []).map((pair) => Number.parseInt(pair, 36));
    found |= BigInt(`0x${runs.startsWith("#") ? runs.slice(1) : hexOf(listed())}`);
  }
  return found;
}

/** The bitmap in hexadecimal. Building it as a BigInt would copy it once for each position. */
function hexOf(positions: number[]): string {
  const bytes = Buffer.alloc((Math.max(0, ...positions) >> 3) + 1);
  for (const at of positions) bytes[at >> 3] = (bytes[at >> 3] as number) | (1 << (at & 7));
  return bytes.reverse().toString("hex");
}
