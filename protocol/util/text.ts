export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** A pattern for names in which `*` stands for any text. */
export function glob(pattern: string): RegExp {
  return withGaps(pattern.split(/\*+/).map(escapeRegExp));
}

/** Matches a whole text that has these parts in order, with anything between them. Each part has a fixed length. */
export function withGaps([first, ...rest]: string[]): RegExp {
  const last = rest.pop();
  // A lookahead fixes each middle part at its first place, so the search never backtracks.
  const middle = rest.map((part, i) => `(?=(.*?${part}))\\${i + 1}`).join("");
  return new RegExp(`^${first}${middle}${last === undefined ? "" : `.*${last}`}$`, "su");
}

/**
 * Makes a pattern match only at the start of a word. An escape, as in JSON text or a URL, ends in a letter but does not
 * count as a word.
 */
export function apart({ source }: RegExp, word: RegExp): RegExp {
  return new RegExp(String.raw`(?:(?<!${word.source})|(?<=\\[nrt]|%[\dA-F]{2}))(?:${source})`, "g");
}
