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
  guarded?: boolean;
  /** It may start threads, but no other process. */
  singleProcess?: boolean;
  /** The host hands it connected sockets, which it must not be able to turn elsewhere. */
  handedSockets?: boolean;
  /** How many descriptors it inherits, if more than the standard three. At most `INPUT_FD`. */
  descriptors?: number;
}

/** Where a command that has a `relay` gets Node's IPC channel. */
export const CHANNEL_FD = 6;
/** Where a command's first input is to be found. */
export const INPUT_FD = 8;

/** How to start a confined program. It is plain data, so that a thread can be handed it. */
export interface Command {
  file: string;
  args: string[];
  cwd: string;
  env: Record<string, string>;
  /** What the sandbox reads from descriptors as it starts. Secrets travel here, since anyone can list arguments. */
  inputs?: Uint8Array[];
  /** The sandbox will send its listening sockets, for the host to connect onward to these hosts. */
  relay?: string[];
}

/** What other sandboxes can allow and this one cannot, whatever is granted. */
export type Gap = "unixSockets" | "metadata" | "hostLists";

/** A means of the operating system to confine a program. */
export interface Wrapper {
  gaps?: Gap[];
  /** Why it cannot enforce a policy, if it cannot. */
  lacks?(policy: Policy): string | undefined;
  wrap(policy: Policy, words: string[]): Command;
}
