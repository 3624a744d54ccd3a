// Makes the system calls that confine a process, then becomes the program. Landlock, seccomp and capabilities bind only
// the calling thread, which is the one that an exec keeps. This is one file, so that a sandbox need show no more.
const { closeSync, constants, openSync, readFileSync, writeSync }: typeof import("node:fs") = require("node:fs");

export interface Launch {
  words: string[];
  env: string[];
  /** How many descriptors the program inherits. */
  descriptors: number;
  hasOwnNetwork?: boolean;
  /** Sockets to open in that network and send to the host, and the addresses that must lead to them. */
  listen?: { ports: number[]; addresses: string[]; hasIPv6: boolean };
  ruleset?: { handled: number; scoped: number; rules: [path: string, rights: number][] };
  /** A seccomp program in base64, and the number that stands in it for this process's id. */
  filter?: { program: string; ownPid: number };
}

const [CREATE_RULESET, ADD_RULE, RESTRICT_SELF, PATH_BENEATH, GET_VERSION] = [444, 445, 446, 1, 1];
const [PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, SECCOMP_FILTER] = [22, 36, 38, 2];
const [SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK, IFF_UP] = [0x8914, 0x8916, 0x891c, 1];
const [AF_INET, AF_INET6, SOCK_DGRAM, O_PATH, F_SETFD, F_SETFL] = [2, 10, 2, 0x200000, 2, 4];
const [SIGPIPE, SIGXFSZ, CAPABILITIES_V3] = [13, 25, 0x20080522];

const [koffiPath, inputFd, question] = process.argv.slice(2) as [string, string, string?];
const koffi: typeof import("koffi") = require(koffiPath);
const libc = koffi.load("libc.so.6");

/** Calls a C function whose arguments are all numbers or buffers. */
function call(name: string, ...args: (number | ArrayBufferView)[]): number {
  const types = args.map((arg) => (typeof arg === "number" ? "long" : "void *"));
  const result = libc.func(name, "int", types)(...args);
  if (result < 0) throw new Error(`${name}(${typeof args[0] === "number" ? args[0] : ""}) gave errno ${koffi.errno()}`);
  return result;
}

/** Raises the loopback interface, and gives it the listed addresses. */
function raiseLoopback(addresses: string[]): void {
  const configure = (family: number, request: number, argument: Buffer) => {
    const socket = call("socket", family, SOCK_DGRAM, 0);
    call("ioctl", socket, request, argument);
    closeSync(socket);
  };
  const ifreq = (name: string, value: number[]) =>
    Buffer.concat([Buffer.concat([Buffer.from(name)], 16), Buffer.from(value)], 40);
  configure(AF_INET, SIOCSIFFLAGS, ifreq("lo", [IFF_UP]));
  for (const [index, address] of addresses.entries()) {
    if (address.includes(":")) {
      // An in6_ifreq: the address, its prefix length, and the interface's index.
      const request = Buffer.from(Uint32Array.of(0, 0, 0, 0, 128, 1).buffer);
      call("inet_pton", AF_INET6, Buffer.from(`${address}\0`), request);
      configure(AF_INET6, SIOCSIFADDR, request);
    } else {
      const withAddress = (text: string) => ifreq(`lo:${index}`, [AF_INET, 0, 0, 0, ...text.split(".").map(Number)]);
      configure(AF_INET, SIOCSIFADDR, withAddress(address));
      configure(AF_INET, SIOCSIFNETMASK, withAddress("255.255.255.255"));
    }
  }
}

/** The exec closes this process's copies of the sockets, and the channel that they went by. */
async function sendSockets({ ports, hasIPv6 }: NonNullable<Launch["listen"]>): Promise<void> {
  const { once } = (await import("node:events")).default;
  const { createServer } = await import("node:net");
  const { createSocket } = await import("node:dgram");
  const host = hasIPv6 ? "::" : "0.0.0.0";
  const sockets = [
    createSocket("udp4").bind(53, "127.0.0.1"),
    ...ports.map((port) => createServer().listen(port, host)),
  ];
  await Promise.all(sockets.map((socket) => once(socket, "listening")));
  for (const socket of sockets) await new Promise((resolve) => process.send?.("socket", socket, {}, resolve));
  process.send?.("done");
  await once(process, "message");
}

function restrictFiles({ handled, scoped, rules }: NonNullable<Launch["ruleset"]>): void {
  const attributes = BigUint64Array.from([handled, 0, scoped], BigInt);
  const ruleset = call("syscall", CREATE_RULESET, attributes, attributes.byteLength, 0);
  for (const [path, rights] of rules) {
    const fd = openSync(path, constants.O_RDONLY | O_PATH);
    call("syscall", ADD_RULE, ruleset, PATH_BENEATH, Uint32Array.of(rights, 0, fd), 0);
    closeSync(fd);
  }
  call("syscall", RESTRICT_SELF, ruleset, 0);
  // With no namespace, this keeps orphans below the program, where the host counts their memory.
  call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
}

function restrictCalls({ program, ownPid }: NonNullable<Launch["filter"]>): void {
  const words = new Int32Array(Uint8Array.from(Buffer.from(program, "base64")).buffer);
  const code = words.map((word) => (Math.abs(word) === ownPid ? Math.sign(word) * process.pid : word));
  const fprog = koffi.pointer(koffi.struct({ length: "ushort", code: "void *" }));
  const prctl = libc.func("prctl", "int", ["long", "long", fprog]);
  if (prctl(PR_SET_SECCOMP, SECCOMP_FILTER, { length: code.length / 2, code }) < 0) {
    throw new Error(`seccomp gave errno ${koffi.errno()}`);
  }
}

async function launch({ words, env, descriptors, hasOwnNetwork, listen, ruleset, filter }: Launch): Promise<void> {
  if (hasOwnNetwork) raiseLoopback(listen?.addresses ?? []);
  if (listen) await sendSockets(listen);
  // Node has marked every descriptor close-on-exec, and ignores these signals. A program expects neither.
  for (let fd = 0; fd < descriptors; fd++) call("fcntl", fd, F_SETFD, 0);
  for (const fd of [0, 1, 2]) call("fcntl", fd, F_SETFL, 0);
  for (const signal of [SIGPIPE, SIGXFSZ]) call("signal", signal, 0);
  // After the first of these, not even root gets its capabilities back from the exec.
  call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (ruleset) restrictFiles(ruleset);
  call("capset", Uint32Array.of(CAPABILITIES_V3, 0), new Uint32Array(6));
  if (filter) restrictCalls(filter);
  libc.func("int execve(const char *, const char **, const char **)")(words[0], [...words, null], [...env, null]);
  throw new Error(`${words[0]} could not be run (errno ${koffi.errno()})`);
}

if (question === "version") {
  writeSync(1, String(libc.func("int syscall(long, long, long, long)")(CREATE_RULESET, 0, 0, GET_VERSION)));
} else {
  const input = readFileSync(Number(inputFd), "utf8");
  closeSync(Number(inputFd));
  launch(JSON.parse(input)).catch(({ message }) => {
    writeSync(2, `the sandbox could not start: ${message}\n`);
    process.exit(126);
  });
}
