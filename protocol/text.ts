export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** A pattern for names in which `*` stands for any text. */
export function glob(pattern: string): RegExp {
  return new RegExp(`^${pattern.split(/\*+/).map(escapeRegExp).join(".*")}$`, "s");
}

/** A match that does not go on from a word. An escape, as in JSON text or a URL, ends in a letter but is no word. */
export function apart({ source }: RegExp, word: RegExp): RegExp {
  return new RegExp(String.raw`(?:(?<!${word.source})|(?<=\\[nrt]|%[\dA-F]{2}))(?:${source})`, "g");
}
