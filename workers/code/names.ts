import { extname } from "node:path";

/** For code that may start a program in any language, as a shell script or a command line does. */
export const ANY = "any";

/** The extensions of source files. Those on one line can load each other by a name with no extension. */
const LANGUAGES: Record<string, string> = {
  [ANY]: "sh bash zsh ps1 psm1",
  javascript: "js mjs cjs jsx ts mts cts tsx node wasm",
  python: "py pyz pyx so",
  perl: "pl pm",
  java: "java class jar kt kts scala groovy clj",
  elixir: "ex exs",
  ...Object.fromEntries("rb php lua r jl go rs awk jq tcl swift dart cs hs".split(" ").map((each) => [each, each])),
};
const BY_EXTENSION = new Map(
  Object.entries(LANGUAGES).flatMap(([language, all]) => all.split(" ").map((each) => [`.${each}`, language])),
);

/** Nothing, if it is not a source file. */
export const languageOf = (file: string): string | undefined => BY_EXTENSION.get(extname(file).toLowerCase());

export const stemOf = (name: string): string => name.slice(0, name.length - extname(name).length);

/** Some languages load `tax_rate.rb` for the word `TaxRate`. */
const plain = (word: string): string => word.toLowerCase().replace(/[_-]/g, "");

/** The words in a program's code. In every language, loading a file takes its name or its folder's. */
export class Names {
  private readonly languages = new Map<string, Set<string>>();

  add(text: string, language: string): void {
    for (const word of new Set(text.match(/[\p{L}\p{N}_.-]+/gu))) {
      const loaded = languageOf(word);
      // A whole file name, such as `tax.py`, says which language it means.
      if (loaded) this.note(word, ANY);
      for (const part of [word, stemOf(word), ...word.split(".")])
        this.note(part, language === ANY && loaded ? loaded : language);
    }
  }

  /** Whether code that can load this language has the word. With `ANY`, whether any code has. */
  has(word: string, language = ANY): boolean {
    const users = this.languages.get(plain(word));
    return users !== undefined && (language === ANY || users.has(language) || users.has(ANY));
  }

  private note(word: string, language: string): void {
    const key = plain(word);
    if (key) this.languages.set(key, (this.languages.get(key) ?? new Set<string>()).add(language));
  }
}
