/** All that a program may do. Paths are absolute. */
export interface Policy {
  /** For messages. */
  name: string;
  read: string[];
  write: string[];
  /** Symbolic links outside those paths that it must be able to follow. */
  links: Map<string, string>;
  /** All of it, none, or TCP to these hosts. */
  network: boolean | string[];
  cwd: string;
  env: Record<string, string>;
  /**
   * Set if the program's own runtime keeps it to its files too, and lets it run no machine code of its own. Without
   * that, the operating system holds the whole boundary.
   */
  guarded: boolean;
}

/** How to start a confined program. It is plain data, so that a thread can be handed it. */
export interface Command {
  file: string;
  args: string[];
  cwd: string;
  env: Record<string, string>;
}
