// The sandbox that needs no namespaces; see landlock(7). What Landlock leaves open, the system call filter closes.
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { realPath } from "../../code/paths.js";
import type { Policy, Wrapper } from "../policy.js";
import { outputOf } from "../start.js";
import { DEVICES, viewOf } from "../view.js";
import { EACCES, ENOSYS, type Rule } from "./bpf.js";
import { filterOf, HAS_FILTER, NO_UNIX_SOCKETS } from "./filter.js";
import { LAUNCHER, launchInput, OWN_PID } from "./launch.js";

const [EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, MAKE_CHAR, MAKE_BLOCK] = [1, 2, 4, 8, 1 << 6, 1 << 11];
const [REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX] = [1 << 13, 1 << 14, 1 << 15, 1 << 16];
const READ = EXECUTE | READ_FILE | READ_DIR | RESOLVE_UNIX;
const WRITE = ~(MAKE_CHAR | MAKE_BLOCK | IOCTL_DEV);
/** The rights that mean something for a path that is not a folder. */
const OF_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | RESOLVE_UNIX;
const SCOPE_SIGNAL = 2;

/** The version of Landlock that brought each of these. */
const SINCE = { refer: 2, truncate: 3, ioctl: 5, signals: 6, unix: 9 };

/** Here a file outside the view is refused, not absent, and OpenSSL will not start if its settings are refused. */
const ALSO_READ = [
  ...["/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies", "/usr/share/crypto-policies"],
  ...["/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/version"],
  "/sys/devices/system/cpu",
];

const PR_SET_CHILD_SUBREAPER = 36;
const SHARED_WITH_THE_HOST: Rule[] = [
  // The process group is how the host kills the whole tree, so nothing leaves it. Shells and daemons expect success.
  { calls: ["setsid", "setpgid"], errno: 0 },
  { calls: ["prctl"], when: { arg: 0, values: [PR_SET_CHILD_SUBREAPER] } },
  {
    calls: ["prlimit64", "setpriority", "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"],
    when: { arg: 0, not: true, values: [0] },
  },
  { calls: ["setpriority"], when: { arg: 1, not: true, values: [0] } },
  { calls: ["shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "ioprio_set"] },
  { calls: ["msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"] },
];

const [FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR] = [0x40086602, 0x401c5820];
/** Landlock has no rule for these, so they would work on any file that the user owns. */
const NO_METADATA: Rule[] = [
  { calls: ["chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat", "file_setattr"] },
  { calls: ["setxattr", "lsetxattr", "fsetxattr", "setxattrat"] },
  { calls: ["removexattr", "lremovexattr", "fremovexattr", "removexattrat"] },
  { calls: ["utime", "utimes", "futimesat", "inotify_add_watch"] },
  // With no path, this is about a file that is open. A pointer has two halves, and the second is "argument 1.5".
  ...[1, 1.5].map((arg): Rule => ({ calls: ["utimensat"], when: { arg, not: true, values: [0] } })),
  { calls: ["ioctl"], when: { arg: 1, values: [FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR] } },
];

const [O_ACCMODE, O_TRUNC] = [3, 0x200];
const truncatesUnwritten = { mask: O_ACCMODE | O_TRUNC, values: [O_TRUNC, O_ACCMODE | O_TRUNC] };
const NO_TRUNCATION: Rule[] = [
  { calls: ["truncate"], errno: EACCES },
  { calls: ["open"], errno: EACCES, when: { arg: 1, ...truncatesUnwritten } },
  { calls: ["openat"], errno: EACCES, when: { arg: 2, ...truncatesUnwritten } },
  { calls: ["openat2"], errno: ENOSYS },
];

const [F_SETOWN, F_SETOWN_EX, FIOSETOWN, SIOCSPGRP] = [8, 15, 0x8901, 0x8902];
const NO_SIGNALS: Rule[] = [
  { calls: ["kill", "tgkill", "tkill"], when: { arg: 0, not: true, values: [0, OWN_PID, -OWN_PID] } },
  { calls: ["rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"] },
  { calls: ["fcntl"], when: { arg: 1, values: [F_SETOWN, F_SETOWN_EX] } },
  { calls: ["ioctl"], when: { arg: 1, values: [FIOSETOWN, SIOCSPGRP] } },
];

const [file, ...args] = LAUNCHER as [string, ...string[]];

export async function landlockVersion(): Promise<number> {
  if (!HAS_FILTER) throw new Error(`there is no system call filter for ${process.arch}`);
  const version = Number(await outputOf({ file, args: [...args, "version"], cwd: "/", env: {} }));
  if (version > 0) return version;
  throw new Error("it is not enabled in this kernel");
}

export function landlock(version: number): Wrapper {
  const since = (first: number, bits: number) => (version >= first ? bits : 0);
  const handled =
    (REFER - 1) |
    since(SINCE.refer, REFER) |
    since(SINCE.truncate, TRUNCATE) |
    since(SINCE.ioctl, IOCTL_DEV) |
    since(SINCE.unix, RESOLVE_UNIX);
  const rule = (path: string, rights: number): [string, number] => [
    path,
    rights & handled & (statSync(path).isDirectory() ? ~0 : OF_FILES),
  ];
  const closed = ({ network, guarded }: Policy): Rule[] => [
    ...SHARED_WITH_THE_HOST,
    ...(network ? [] : [{ calls: ["socket"], errno: EACCES } satisfies Rule]),
    ...(guarded ? [] : NO_METADATA),
    ...(version < SINCE.truncate ? NO_TRUNCATION : []),
    ...(version < SINCE.signals ? NO_SIGNALS : []),
    ...(version < SINCE.unix ? NO_UNIX_SOCKETS : []),
  ];
  return {
    gaps: version < SINCE.unix ? ["metadata", "hostLists", "unixSockets"] : ["metadata", "hostLists"],
    lacks: ({ network }) => (Array.isArray(network) ? "cannot hold a program to a list of hosts" : undefined),
    wrap(policy, words) {
      // As conda installs it, a program has OpenSSL settings of its own.
      const ownSettings = join(realPath(words[0] as string), "../../ssl/openssl.cnf");
      const rules = [
        ...viewOf(policy).mounts.map(({ path, writable }) => rule(path, writable ? WRITE : READ)),
        ...[...ALSO_READ, ownSettings].filter(existsSync).map((path) => rule(path, READ)),
        ...DEVICES.map((path) => rule(path, READ_FILE | WRITE_FILE)),
      ];
      const ruleset = { handled, scoped: since(SINCE.signals, SCOPE_SIGNAL), rules };
      const input = launchInput(policy, words, { ruleset, filter: filterOf(policy, closed(policy)) });
      return { file, args, cwd: policy.cwd, env: {}, inputs: [input] };
    },
  };
}
