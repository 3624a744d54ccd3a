import { fileURLToPath } from "node:url";
import { ConclaveError } from "../../protocol/errors.js";
import type { Permissions } from "../../protocol/plugin/placement.js";
import type { Bundle } from "../code/bundle.js";
import { withRealPaths } from "../code/paths.js";
import type { ChildSettings } from "../guest/process.js";
import { type Confinement, confinementOf } from "../sandbox/confinement.js";
import { type Grantee, outermost, policyOf } from "../sandbox/grants.js";
import { type Sandbox, unconfined } from "../sandbox/index.js";
import { CHANNEL_FD, type Command, type Policy } from "../sandbox/policy.js";
import { hostRuntime } from "../sandbox/view.js";
import { makeHome, removeHome } from "./home.js";

/** How to start a plugin's Node. */
export interface NodeCommand extends Command {
  name: string;
  guest: Omit<ChildSettings, "pid" | "maxMemory">;
  /** The hosts that the supervisor connects to for it. */
  hosts?: string[];
  /** The grants that the sandbox holds by their inodes, or would if they existed. */
  pinned: string[];
  confinement?: Confinement;
}

const flags = process.allowedNodeEnvironmentFlags;
const NODE_DENIES_NETWORK = flags.has("--allow-net");

export const built = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const GUEST = built("../guest/main.cjs");
export const GUEST_NEEDS = ["../guest", "../../protocol", "../../../package.json"].map(built);

/** Before these, a plugin that may write anywhere could make a link that leads out of Node's permission model. */
const REFUSES_LINKS = "^20.20 || ^22.22 || ^24.13 || >=25.3";

/** What the system must enforce. A list of hosts is no network at all, and sockets from the supervisor. */
function demandsOf({ network, addons }: Permissions) {
  const handedSockets = Array.isArray(network) && network.length > 0;
  return {
    network: network === true,
    handedSockets,
    guarded: !addons,
    singleProcess: true,
    descriptors: handedSockets ? 8 : 6,
  };
}

/** Refuses a plugin whose denials neither the system nor Node can enforce. */
export async function checkNode(sandbox: Sandbox, { name, permissions }: Pick<Grantee, "name" | "permissions">) {
  if (permissions.spawn) return;
  const demands = demandsOf(permissions);
  if (demands.guarded && (demands.network || NODE_DENIES_NETWORK)) return;
  const otherwise = permissions.addons
    ? undefined
    : "use Node 25 or newer, which can deny the network by itself, grant `permissions: { network: true }`, or set `isolation: wasm`";
  await sandbox.require({ name, read: [], write: [], links: new Map(), cwd: "/", env: {}, ...demands }, otherwise);
}

/** Node in the system's sandbox, with its own permission model as a second layer. The caller removes `guest.home`. */
export async function nodeCommand(
  sandbox: Sandbox,
  { inspect, ...asked }: Grantee & { inspect?: boolean },
  { folders, links }: Pick<Bundle, "folders" | "links">,
  main = [GUEST],
): Promise<NodeCommand> {
  // A debugger needs a port. It also needs Node's permission model off, which leaves the system's sandbox alone.
  const grantee = inspect ? { ...asked, permissions: { ...asked.permissions, network: true, addons: true } } : asked;
  const { name, permissions, maxMemory } = grantee;
  const node = [process.execPath, `--max-old-space-size=${Math.ceil(maxMemory / 2 ** 20)}`, "--max-semi-space-size=8"];
  if (inspect) node.push(`--inspect-wait=127.0.0.1:${process.debugPort}`);
  const env = [...permissions.env, ...(permissions.spawn ? ["PATH"] : [])].filter((each) => each in process.env);
  const granted = policyOf(grantee);
  if (permissions.spawn) return { ...unconfined(granted, [...node, ...main]), name, guest: { env }, pinned: [] };

  const { wrapper } = await sandbox.detect();
  const holdsFiles = wrapper !== undefined && process.platform === "linux";
  if (inspect && !holdsFiles) {
    throw new ConclaveError("INVALID_CONFIG", `to debug "${name}" on this host, give it permissions: { spawn: true }`);
  }
  const hosts = Array.isArray(granted.network) ? granted.network : undefined;
  const read = [...GUEST_NEEDS, ...folders, ...granted.read];
  const named = withRealPaths(permissions.read);
  const own = outermost([...read, ...granted.write]).filter((path) => named.includes(path));
  const pinned = holdsFiles ? [...own, ...outermost(granted.write)] : [];
  const home = makeHome();
  try {
    const mayWriteHome = holdsFiles || (await import("semver")).satisfies(process.versions.node, REFUSES_LINKS);
    const policy: Policy = {
      ...granted,
      ...demandsOf(permissions),
      read: [...read, home],
      write: [...granted.write, ...(mayWriteHome ? [home] : [])],
      links,
      env: { ...granted.env, ...(hosts && { NODE_CHANNEL_FD: String(CHANNEL_FD) }) },
    };
    const words = [...node, ...(inspect ? [] : permissionFlags(policy)), ...main];
    const command = wrapper
      ? await sandbox.confine({ ...policy, read: [...hostRuntime(), ...policy.read] }, words)
      : unconfined(policy, words);
    const network = hosts ? "listed" : granted.network ? undefined : "none";
    return {
      ...command,
      name,
      hosts,
      pinned,
      confinement: confinementOf(policy, wrapper),
      guest: { env, home, network, confined: true, hasPins: pinned.length > 0 },
    };
  } catch (error) {
    removeHome(home);
    throw error;
  }
}

function permissionFlags({ read, write, links, network, guarded }: Policy): string[] {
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
    ...(guarded ? [] : ["--allow-addons"]),
    ...(network === true && NODE_DENIES_NETWORK ? ["--allow-net"] : []),
  ];
}
