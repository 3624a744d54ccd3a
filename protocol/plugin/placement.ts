export const ISOLATIONS = ["inline", "thread", "process", "wasm"] as const;
export type Isolation = (typeof ISOLATIONS)[number];

/** What the config grants a plugin. Paths are absolute. */
export interface Permissions {
  read: string[];
  write: string[];
  /** All of it, none, or TCP to these hosts. */
  network: boolean | string[];
  env: string[];
  /** The plugins and services it may drive, as names or globs. The orchestrator enforces this and the next three. */
  call: string[];
  /** The core's events about users that it may hear, as names or globs. */
  events: string[];
  /** The store's spaces that it may use besides its own, as paths such as `users/$user`. */
  store: string[];
  /** The services that it may provide besides the one with its own name, as names or globs. */
  provide: string[];
  /** Native addons, inside the sandbox. */
  addons: boolean;
  spawn: boolean;
}

export const NO_PERMISSIONS: Permissions = {
  read: [],
  write: [],
  network: false,
  env: [],
  call: [],
  events: [],
  store: [],
  provide: [],
  addons: false,
  spawn: false,
};

export const DEFAULT_START_TIMEOUT = 30_000;

/** All that is needed to run a plugin's file somewhere. Times are in milliseconds, sizes in bytes. */
export interface Placement {
  name: string;
  /** The absolute path of the module. */
  file: string;
  /** The folder of its package or manifest, if it has one. */
  root?: string;
  /** The folder of the config file. */
  dir: string;
  /** Folders of code that every plugin may import. */
  lib?: string[];
  /** Files and folders that only an explicit grant may expose: the config, and the `.conclave` folder beside it. */
  private: string[];
  config: unknown;
  isolation: Isolation;
  /** This and the next three are absent when the config does not say. The plugin's own `defaults` then decide. */
  concurrency?: "serial" | "parallel";
  warm?: boolean;
  idempotent?: boolean;
  startTimeout?: number;
  /** Its process waits for a debugger. */
  inspect?: boolean;
  workers: number;
  maxMemory: number;
  maxPayload: number;
  /** How long a worker may ignore an abort before it is killed. */
  grace: number;
  idleTimeout: number;
  permissions: Permissions;
}
