import { createHash } from "node:crypto";

/** The function names that every provider accepts. */
const ACCEPTED = /^[a-zA-Z_][\w-]{0,63}$/;

/**
 * Gives each name one that providers accept, all different. An accepted name stays as it is, `math.add` becomes
 * `math_add` unless another name would too, and the rest end in a hash. Order does not affect the outcome.
 */
export function assignAliases(names: string[]): Map<string, string> {
  const aliases = new Map<string, string>();
  const claims = new Map<string, number>();
  const plain = (name: string) => name.replaceAll(".", "_");
  for (const name of names) claims.set(plain(name), (claims.get(plain(name)) ?? 0) + 1);
  for (const name of names) {
    if (ACCEPTED.test(name) || (ACCEPTED.test(plain(name)) && claims.get(plain(name)) === 1)) {
      aliases.set(name, plain(name));
    }
  }
  const taken = new Set(aliases.values());
  for (const name of names.filter((each) => !aliases.has(each)).sort()) {
    const stem = name.replace(/[^\w-]+/g, "_").replace(/^[^a-z]+/i, "") || "tool";
    let alias = "";
    for (let attempt = 0; !alias || taken.has(alias); attempt++) {
      alias = `${stem.slice(0, 55)}_${createHash("sha256").update(`${attempt}${name}`).digest("hex").slice(0, 8)}`;
    }
    aliases.set(name, alias);
    taken.add(alias);
  }
  return aliases;
}
