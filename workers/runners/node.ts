import { fileURLToPath } from "node:url";
import { ConclaveError } from "../../protocol/errors.js";
import type { Bundle } from "../code/bundle.js";
import { isWithin, withRealPaths } from "../code/paths.js";
import { type Grantee, policyOf } from "../sandbox/grants.js";
import { type Sandbox, unconfined } from "../sandbox/index.js";
import type { Command, Policy } from "../sandbox/policy.js";

/** How to start a plugin's Node, and what to tell the guest in it. */
export interface NodeCommand extends Command {
  /** The variables that the plugin may see. */
  visible: string[];
  confined: boolean;
  explainNetwork: boolean;
  /** The grants that the sandbox holds by their inodes, or would if they existed. */
  pinned: string[];
}

const flags = process.allowedNodeEnvironmentFlags;
const NODE_DENIES_NETWORK = flags.has("--allow-net");

const built = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const GUEST = built("../guest/process.cjs");
const GUEST_NEEDS = ["../guest", "../../protocol", "../../../package.json"].map(built);

/** Refuses a plugin whose denials neither the system nor Node can enforce. */
export async function checkNode(sandbox: Sandbox, { name, permissions }: Pick<Grantee, "name" | "permissions">) {
  if (permissions.spawn || permissions.network === true || NODE_DENIES_NETWORK) return;
  const { wrap, rejected } = await sandbox.detect();
  if (wrap) return;
  throw new ConclaveError(
    "INVALID_CONFIG",
    `this host cannot keep "${name}" off the network: Node ${process.versions.node} has no such permission, and ` +
      `there is no working sandbox (${rejected.join("; ") || `none is known for ${process.platform}`}). ` +
      "Use Node 25 or newer, install bubblewrap, grant `permissions: { network: true }`, or set `isolation: wasm`",
  );
}

/** Node in the system's sandbox, with its own permission model as a second layer. */
export async function nodeCommand(
  sandbox: Sandbox,
  grantee: Grantee,
  { folders, links }: Pick<Bundle, "folders" | "links">,
  main = GUEST,
): Promise<NodeCommand> {
  const { permissions, maxMemory } = grantee;
  const { network, spawn } = permissions;
  const node = [process.execPath, `--max-old-space-size=${Math.ceil(maxMemory / 2 ** 20)}`, "--max-semi-space-size=8"];
  const visible = [...permissions.env, ...(spawn ? ["PATH"] : [])].filter((name) => name in process.env);
  const granted = policyOf(grantee);
  const settings = { visible, confined: !spawn, explainNetwork: !spawn && !network, pinned: [] };
  if (spawn) return { ...unconfined(granted, [...node, main]), ...settings };

  const policy: Policy = { ...granted, read: [...GUEST_NEEDS, ...folders, ...granted.read], links, guarded: true };
  const words = [...node, ...permissionFlags(policy), main];
  if (!(await sandbox.detect()).wrap) return { ...unconfined(policy, words), ...settings };
  const { read, write } = policy;
  const named = withRealPaths(permissions.read);
  const pinned = [...outermost([...read, ...write]).filter((path) => named.includes(path)), ...outermost(write)];
  return { ...(await sandbox.confine(policy, words)), ...settings, pinned: process.platform === "linux" ? pinned : [] };
}

function permissionFlags({ read, write, links, network }: Policy): string[] {
  const starred = [...read, ...write].find((path) => path.includes("*"));
  if (starred) throw new ConclaveError("INVALID_CONFIG", `cannot grant ${starred}: name a file or a folder, without *`);
  return [
    flags.has("--permission") ? "--permission" : "--experimental-permission",
    "--disable-warning=ExperimentalWarning",
    "--disable-warning=SecurityWarning",
    // SQLite opens files without asking the permission model.
    ...(flags.has("--no-experimental-sqlite") ? ["--no-experimental-sqlite"] : []),
    ...outermost([...read, ...links.keys()]).map((path) => `--allow-fs-read=${path}`),
    ...outermost(write).map((path) => `--allow-fs-write=${path}`),
    ...(network === true && NODE_DENIES_NETWORK ? ["--allow-net"] : []),
  ];
}

function outermost(paths: string[]): string[] {
  return [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isWithin(path, other)));
}
