export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** A pattern for names in which `*` stands for any text. */
export function glob(pattern: string): RegExp {
  return new RegExp(`^${pattern.split(/\*+/).map(escapeRegExp).join(".*")}$`, "s");
}
