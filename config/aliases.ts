import type { Document } from "yaml";

const MAX_ALIASES = 10_000;
const MAX_EXPANSION = 16 * 2 ** 20;
/** The size charged for each key, value, list and map besides its text, so that empty ones count too. */
const NODE_BYTES = 64;

type Fault = [offset: number, message: string];

/**
 * The first alias at which a document grows too large, found in one pass and without expanding any. The library's own
 * guard counts neither empty lists nor the length of text.
 */
export function aliasFault(yaml: typeof import("yaml"), document: Document): Fault | undefined {
  /** The expanded size under each anchor, which is infinite until the anchor's node has ended. */
  const anchors = new Map<string, { size: number }>();
  let aliases = 0;
  let expansion = 0;
  let fault: Fault | undefined;

  const measure = (node: unknown): number => {
    if (fault) return 0;
    if (yaml.isPair(node)) return measure(node.key) + measure(node.value);
    if (yaml.isAlias(node)) {
      const size = anchors.get(node.source)?.size ?? 0;
      const refuse = (message: string) => (fault = [node.range?.[0] ?? 0, message]);
      expansion += size;
      if (size === Infinity) refuse(`the alias *${node.source} stands inside its own anchor`);
      else if (expansion > MAX_EXPANSION) refuse(`the aliases expand to over the limit of ${MAX_EXPANSION} bytes`);
      else if (++aliases > MAX_ALIASES) refuse(`the file has over the limit of ${MAX_ALIASES} aliases`);
      return size;
    }
    const measured = { size: Infinity };
    if (yaml.isNode(node) && node.anchor) anchors.set(node.anchor, measured);
    let size = NODE_BYTES + (yaml.isScalar(node) && typeof node.value === "string" ? node.value.length : 0);
    if (yaml.isCollection(node)) for (const item of node.items) size += measure(item);
    measured.size = size;
    return size;
  };
  measure(document.contents);
  return fault;
}
