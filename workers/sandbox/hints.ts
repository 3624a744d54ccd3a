// Programs and addons meet the sandbox as ordinary system errors, so the host can only guess at a refusal from their text.
import { explainGap } from "./advice.js";
import type { Confinement } from "./confinement.js";

const FILE =
  /ENOENT|EACCES|EROFS|EPERM|No such file|Cannot find (module|package)|No module named|Permission denied|Read-only file system|Directory nonexistent|(file|directory) (is missing|does not exist)|unable to open/i;
const HOST =
  /EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNREFUSED|name resolution|service not known|not resolve|Network is unreachable|Connection refused|Failed to connect/i;
/** Landlock refuses a socket with the error that it gives for a file. */
const FORBIDDEN = /EACCES|Permission denied|(Failed to|not) connect/i;
const SOCKET = /sock|connect|listen|bind/i;
const METADATA = /EPERM|Operation not permitted/i;
const USER = /getpwuid|uv_os_get_passwd|find name for user/i;
const SHARED_MEMORY = /SemLock|sem_open|shm_open/;

export const MAYBE = "If the sandbox is the cause: ";
export const FILE_HINT = `${MAYBE}grant what it needs, as in permissions: { read: [./folder], write: [./out] }`;

/** Advice for each kind of refusal that a program's error output may be reporting. */
export function programHints(output: string, confinement: Confinement): string[] {
  if (USER.test(output)) return [`${MAYBE}set permissions: { read: [/etc/passwd] }`];
  if (SHARED_MEMORY.test(output)) return [`${MAYBE}set permissions: { write: [/dev/shm] }`];
  return [...fileHints(output, confinement), ...networkHints(output, confinement)];
}

export function fileHints(output: string, { gaps }: Confinement): string[] {
  if (gaps.includes("metadata") && METADATA.test(output)) return [`${MAYBE}${explainGap("metadata")}`];
  return FILE.test(output) ? [FILE_HINT] : [];
}

function networkHints(output: string, { network, gaps }: Confinement): string[] {
  const mayBeForbidden = FORBIDDEN.test(output) && SOCKET.test(output);
  if (!mayBeForbidden && !HOST.test(output)) return [];
  const unix = gaps.includes("unixSockets")
    ? explainGap("unixSockets")
    : "a Unix socket needs permissions: { network: true, read: [/its/path] }";
  if (network === true) return mayBeForbidden ? [`${MAYBE}${unix}`] : [];
  const grant = gaps.includes("hostLists") ? "true" : '["example.com", "127.0.0.1:5432"]';
  const hint = `${MAYBE}grant the network, as in permissions: { network: ${grant} }`;
  return [mayBeForbidden ? `${hint}; ${unix}` : hint];
}
