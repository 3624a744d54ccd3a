import { execFile } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, extname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { ConclaveError } from "../../protocol/errors.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import type { Bundle } from "../code/bundle.js";
import { isWithin, realPath, withRealPaths } from "../code/paths.js";
import { viewOf } from "./view.js";
import { WRAPPERS, type Wrapper } from "./wrappers.js";

/** How to start a child. From `visible` on, it is for the guest in it. */
export interface Command {
  file: string;
  args: string[];
  cwd: string;
  env: Record<string, string>;
  /** The variables among them that the plugin may see. */
  visible: string[];
  confined: boolean;
  explainNetwork: boolean;
  /** The grants that are mounts of their own, or would be if they existed. */
  pinned: string[];
}

/** The wrapper that works on this host, if one does, and why each better one does not. */
export type Detected = { name?: string; wrap?: Wrapper; rejected: string[] };

const flags = process.allowedNodeEnvironmentFlags;
export const NODE_DENIES_NETWORK = flags.has("--allow-net");

/** Dates and numbers must come out as they do in the host. */
const REGION = ["TZ", "LANG", "LC_ALL", "LC_MESSAGES"];
const CERTIFICATES = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"];

const built = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const GUEST = built("../guest/process.cjs");
const GUEST_NEEDS = ["../guest", "../../protocol", "../../../package.json"].map(built);

/** Turns a plugin's permissions into the command line that enforces them. */
export class Sandbox {
  private detected?: Promise<Detected>;

  /** A wrapper counts only if Node really starts in it: many hosts install one and forbid its namespaces. */
  detect(): Promise<Detected> {
    this.detected ??= detect(process.env.CONCLAVE_SANDBOX);
    return this.detected;
  }

  /** Refuses a plugin whose denials this host cannot enforce. */
  async check({ name, permissions }: Pick<Placement, "name" | "permissions">): Promise<void> {
    if (permissions.spawn || permissions.network || NODE_DENIES_NETWORK) return;
    const { wrap, rejected } = await this.detect();
    if (wrap) return;
    throw new ConclaveError(
      "INVALID_CONFIG",
      `this host cannot keep "${name}" off the network: Node ${process.versions.node} has no such permission, and ` +
        `there is no working sandbox (${rejected.join("; ") || `none is known for ${process.platform}`}). ` +
        "Use Node 25 or newer, install bubblewrap, grant `permissions: { network: true }`, or set `isolation: wasm`",
    );
  }

  async command(
    placement: Pick<Placement, "permissions" | "dir" | "maxMemory">,
    { folders, links }: Pick<Bundle, "folders" | "links">,
    main = GUEST,
  ): Promise<Command> {
    const { permissions, maxMemory } = placement;
    const cwd = realPath(placement.dir);
    const { network, spawn } = permissions;
    const node = [
      process.execPath,
      `--max-old-space-size=${Math.ceil(maxMemory / 2 ** 20)}`,
      "--max-semi-space-size=8",
    ];
    const visible = [...permissions.env, ...(spawn ? ["PATH"] : [])].filter((name) => name in process.env);
    const env = pickEnv([...visible, ...REGION]);
    let words = [...node, main];
    let pinned: string[] = [];
    if (!spawn) {
      for (const path of permissions.write) create(path);
      const granted = withRealPaths(permissions.read);
      const read = [...GUEST_NEEDS, ...folders, ...granted];
      const write = withRealPaths(permissions.write);
      const { wrap } = await this.detect();
      // Node reads these by itself, so they need to be in view but not granted.
      const certificates = CERTIFICATES.flatMap((name) => (env[name] ? [resolve(cwd, env[name])] : []));
      const wrapper = wrap?.(viewOf({ read: [...read, ...certificates], write, links, cwd, network })) ?? [];
      words = [...wrapper, ...node, ...permissionFlags([...read, ...links.keys()], write, network), main];
      if (wrap && process.platform === "linux") {
        pinned = [...outermost([...read, ...write]).filter((path) => granted.includes(path)), ...outermost(write)];
      }
    }
    const [file, ...args] = words as [string, ...string[]];
    return { file, args, cwd, env, visible, confined: !spawn, explainNetwork: !spawn && !network, pinned };
  }
}

async function detect(only: string | undefined): Promise<Detected> {
  const rejected: string[] = [];
  const view = viewOf({ read: [], write: [], links: new Map(), cwd: "/", network: false });
  for (const [name, wrap] of Object.entries(WRAPPERS[process.platform] ?? {})) {
    try {
      if (only && only !== name) throw new Error(`CONCLAVE_SANDBOX is ${only}`);
      const [file, ...args] = wrap(view) as [string, ...string[]];
      await promisify(execFile)(file, [...args, process.execPath, "--version"], { env: {}, timeout: 30_000 });
      return { name, wrap, rejected };
    } catch (error) {
      const { code, stderr, message } = error as Error & { code?: string; stderr?: string };
      rejected.push(`${name}: ${code === "ENOENT" ? "not installed" : (stderr || message).trim().split("\n")[0]}`);
    }
  }
  return { rejected };
}

function permissionFlags(read: string[], write: string[], network: boolean): string[] {
  const starred = [...read, ...write].find((path) => path.includes("*"));
  if (starred) throw new ConclaveError("INVALID_CONFIG", `cannot grant ${starred}: name a file or a folder, without *`);
  return [
    flags.has("--permission") ? "--permission" : "--experimental-permission",
    "--disable-warning=ExperimentalWarning",
    "--disable-warning=SecurityWarning",
    // SQLite opens files without asking the permission model.
    ...(flags.has("--no-experimental-sqlite") ? ["--no-experimental-sqlite"] : []),
    ...outermost(read).map((path) => `--allow-fs-read=${path}`),
    ...outermost(write).map((path) => `--allow-fs-write=${path}`),
    ...(network && NODE_DENIES_NETWORK ? ["--allow-net"] : []),
  ];
}

function outermost(paths: string[]): string[] {
  return [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isWithin(path, other)));
}

/** Only what exists can be mounted, and Node grants what lies below a path only if it finds a folder there. */
function create(path: string): void {
  if (existsSync(path)) return;
  mkdirSync(extname(path) ? dirname(path) : path, { recursive: true });
  if (extname(path)) writeFileSync(path, "", { flag: "a" });
}

function pickEnv(names: string[]): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((name) => (name in process.env ? [[name, process.env[name] as string]] : [])),
  );
}
