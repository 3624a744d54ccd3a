// The system calls that are refused under every Linux sandbox.
import type { Policy } from "../policy.js";
import { compile, EACCES, ENOSYS, type Rule } from "./bpf.js";
import { ARCHITECTURES } from "./syscalls.js";

export const [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK] = [1, 2, 10, 16];
const [SOCK_STREAM, SOCK_SEQPACKET, SOCK_TYPE] = [1, 5, 0xf];
const [CLONE_THREAD, CLONE_NEW_ANY] = [0x10000, 0x7e020000];
const MSG_FASTOPEN = 0x20000000;

const ALWAYS: Rule[] = [
  // Reaching into other processes
  { calls: ["ptrace", "process_vm_readv", "process_vm_writev", "process_madvise", "pidfd_getfd", "kcmp"] },
  // Changing what the sandbox shows
  { calls: ["unshare", "setns", "chroot", "pivot_root", "mount", "umount2", "mount_setattr", "move_mount"] },
  { calls: ["fsopen", "fsconfig", "fsmount", "fspick", "open_tree", "open_tree_attr", "open_by_handle_at"] },
  { calls: ["clone"], when: { arg: 0, mask: CLONE_NEW_ANY, not: true, values: [0] } },
  // Parts of the kernel that a plugin has no use for, and the user's keyrings
  { calls: ["bpf", "perf_event_open", "userfaultfd", "fanotify_init", "syslog", "keyctl", "add_key", "request_key"] },
  { calls: ["init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load"] },
  { calls: ["reboot", "swapon", "swapoff", "acct"] },
  // A filter cannot see what these are asked to do. Programs fall back to the older calls.
  { calls: ["io_uring_setup", "io_uring_enter", "io_uring_register", "clone3"], errno: ENOSYS },
  // Other families, such as vsock, lead out of a network namespace.
  { calls: ["socket"], errno: EACCES, when: { arg: 0, not: true, values: [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK] } },
  { calls: ["socketpair"], errno: EACCES, when: { arg: 0, not: true, values: [AF_UNIX] } },
];

/** A Unix socket below a granted path may belong to anything, Docker included. A datagram pair could send to one too. */
export const NO_UNIX_SOCKETS: Rule[] = [
  { calls: ["socket"], errno: EACCES, when: { arg: 0, values: [AF_UNIX] } },
  {
    calls: ["socketpair"],
    errno: EACCES,
    when: { arg: 1, mask: SOCK_TYPE, not: true, values: [SOCK_STREAM, SOCK_SEQPACKET] },
  },
];

/** A socket that the host has connected is on the host's network, and could be disconnected and used again. */
const NO_NEW_ADDRESSES: Rule[] = [
  { calls: ["connect", "bind", "listen"], errno: EACCES },
  { calls: ["sendto", "sendmmsg"], errno: EACCES, when: { arg: 3, mask: MSG_FASTOPEN, values: [MSG_FASTOPEN] } },
  { calls: ["sendmsg"], errno: EACCES, when: { arg: 2, mask: MSG_FASTOPEN, values: [MSG_FASTOPEN] } },
];

const NO_PROCESSES: Rule[] = [
  { calls: ["fork", "vfork"] },
  { calls: ["clone"], when: { arg: 0, mask: CLONE_THREAD, values: [0] } },
];

export const HAS_FILTER = process.arch in ARCHITECTURES;

export function filterOf({ network, handedSockets, singleProcess }: Policy, more: Rule[] = []): Uint8Array | undefined {
  return compile([
    ...ALWAYS,
    ...(network === true ? [] : NO_UNIX_SOCKETS),
    ...(handedSockets ? NO_NEW_ADDRESSES : []),
    ...(singleProcess ? NO_PROCESSES : []),
    ...more,
  ]);
}

/** What namespaces cannot enforce by themselves. */
export function lacksFilter({ guarded, handedSockets }: Policy): string | undefined {
  return HAS_FILTER || (guarded && !handedSockets) ? undefined : `has no system call filter on ${process.arch}`;
}
