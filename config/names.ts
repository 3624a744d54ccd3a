import { didYouMean } from "../protocol/settings/suggest.js";

/** The plugin behind a name: itself, or for `<plugin>.<tool>` the longest prefix that is one. */
export function pluginOf(name: string, names: { has(name: string): boolean }): string | undefined {
  for (let end = name.length; end > 0; end = name.lastIndexOf(".", end - 1)) {
    if (names.has(name.slice(0, end))) return name.slice(0, end);
  }
  return undefined;
}

export function noSuchPlugin(name: string, names: Iterable<string>): string {
  return `there is no plugin or agent "${name}"${didYouMean(name, names)}`;
}
