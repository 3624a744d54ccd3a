/** What a plugin was refused, named by the permission that would grant it. */
export type Denial = {
  grant: "read" | "write" | "network" | "addons" | "spawn";
  resource: string;
  isCredential?: boolean;
  /** It is code that the plugin imports, so `lib` would allow it too. */
  isCode?: boolean;
};

/** Why an import fails. It is thrown when the import is reached, since a lazy one may never be. */
export type Fault = { error: string; code?: string; denial?: Denial };

/** One of a program's source files, as its `import.meta` and `require` know it. */
export interface Module {
  file: string;
  url: string;
  folder: string;
  /** The path behind each specifier that it passes to `require` as a literal. */
  resolved: Record<string, string>;
  /** The URL behind each that it passes to `import.meta.resolve`. */
  imported: Record<string, string>;
}

/**
 * A plugin's own code as it stood when it was loaded. A worker gets it as data, so it needs no right to read the
 * plugin's folder, and one that starts after an edit still runs the version that it stands in for.
 */
export interface Program {
  /** The name of `code` in a stack that has not been mapped. */
  name: string;
  /** The text of an async function that takes the `Runtime` of guest/linker.ts. */
  code: string;
  /** The source map of `code`, as JSON. */
  map: string;
}

/** The external module that is this package. Each platform has its own way to it. */
export const CONTRACT = "conclave-agents/plugin";
