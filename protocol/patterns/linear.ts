import type { AST } from "@eslint-community/regexpp";
import { RE2JS } from "re2js";
import { parsePattern } from "./cost.js";
import type { Compile, Match, Matcher } from "./job.js";

/** The characters of JavaScript's `\s` and `\S`. RE2's own classes cover only ASCII. */
const SPACE = String.raw`\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`;
const NOT_SPACE = String.raw`\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`;
const ANYTHING = String.raw`\x00-\x{10ffff}`;

/**
 * Compiles a pattern for RE2, which never backtracks. A pattern that RE2 cannot express, such as lookaround, stays a
 * `RegExp`.
 */
export const compileLinear: Compile = (source, flags) => {
  const native = new RegExp(source, flags);
  try {
    const modes = flags.replace(/[^im]/g, "");
    return new LinearMatcher(RE2JS.compile(`(?${modes}:${translate(parsePattern(source, flags), flags)})`), native);
  } catch {
    return native;
  }
};

class LinearMatcher implements Matcher {
  lastIndex = 0;
  /** RE2 ends a line only at `\n`, so it cannot judge `^` and `$` in a text that has other line ends. */
  private readonly readsLines: boolean;
  private search: { text: string; matcher: ReturnType<RE2JS["matcher"]> | undefined } | undefined;

  constructor(
    private readonly pattern: RE2JS,
    private readonly native: RegExp,
  ) {
    this.readsLines = native.multiline && /[$^]/.test(native.source);
  }

  test(text: string): boolean {
    return this.native.global || this.readsLines ? this.exec(text) !== null : this.pattern.test(text);
  }

  exec(text: string): Match | null {
    if (this.search?.text !== text) {
      const differs = this.readsLines && /[\r\u2028\u2029]/.test(text);
      this.search = { text, matcher: differs ? undefined : this.pattern.matcher(text) };
    }
    const { matcher } = this.search;
    const from = this.native.global ? this.lastIndex : 0;
    let match: Match | null = null;
    if (!matcher) {
      this.native.lastIndex = from;
      match = this.native.exec(text);
    } else if (from <= text.length && matcher.find(from)) {
      const groups = Array.from({ length: matcher.groupCount() }, (_, i) => matcher.group(i + 1) ?? undefined);
      match = Object.assign([matcher.group(0) as string, ...groups] as const, { index: matcher.start() });
    }
    this.lastIndex = match ? match.index + match[0].length : 0;
    return match;
  }
}

/** Writes a pattern in RE2's syntax, or throws if it has no equal there. */
function translate(node: AST.Node, flags: string): string {
  const join = (nodes: AST.Node[], separator = "") => nodes.map((each) => translate(each, flags)).join(separator);
  switch (node.type) {
    case "Pattern":
      return join(node.alternatives, "|");
    case "Alternative":
      return join(node.elements);
    case "CapturingGroup":
      return `(${join(node.alternatives, "|")})`;
    case "Group":
      if (node.modifiers) break;
      return `(?:${join(node.alternatives, "|")})`;
    case "Quantifier":
      return `(?:${join([node.element])})${node.raw.slice(node.element.raw.length)}`;
    case "Assertion":
      if ("alternatives" in node) break;
      return node.raw;
    case "Character":
      // RE2 reads whole code points, so half of a surrogate pair would never match.
      if (node.value >= 0xd800 && node.value <= 0xdfff) break;
      return `\\x{${node.value.toString(16)}}`;
    case "CharacterClassRange":
      return join([node.min, node.max], "-");
    case "CharacterClass":
      if (!node.elements.length) return `[${node.negate ? "" : "^"}${ANYTHING}]`;
      return `[${node.negate ? "^" : ""}${join(node.elements)}]`;
    case "CharacterSet": {
      if (node.kind === "any") return flags.includes("s") ? `[${ANYTHING}]` : String.raw`[^\n\r\x{2028}\x{2029}]`;
      const set = node.kind === "space" ? (node.negate ? NOT_SPACE : SPACE) : node.raw.replace(/\b(sc|Script)=/, "");
      return node.parent.type === "CharacterClass" ? set : `[${set}]`;
    }
  }
  throw new SyntaxError(`RE2 has no equal of ${node.raw}`);
}
