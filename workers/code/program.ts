/** What a plugin was refused, named by the permission that would grant it. */
export type Denial = { grant: "read" | "write" | "network" | "spawn"; resource: string; isCredential?: boolean };

/** Where an import leads: to another module of the program, to one that the platform loads, or nowhere. */
export type Link = { file: string } | { external: string } | { error: string; denial?: Denial };

export interface Module {
  format: "esm" | "cjs";
  /** The text of a function that runs the module, with its lines where the source has them. */
  code: string;
  url: string;
  folder: string;
  /** Its import statements, which `code` loads by index, with the exports that each takes. */
  imports: { specifier: string; names: string[] }[];
  links: Record<string, Link>;
}

/**
 * A plugin's own code as it stood when it was loaded. A worker gets it as data, so it needs no right to read the
 * plugin's folder, and one that starts after an edit still runs the version that it stands in for.
 */
export type Program = { entry: Link; modules: Record<string, Module> };

/** The external module that is this package. Each platform has its own way to it. */
export const CONTRACT = "conclave-agents/plugin";
