import dgram from "node:dgram";
import dns from "node:dns";
import { errorMonitor } from "node:events";
import net from "node:net";
import os from "node:os";
import type { Refusal } from "../frames.js";
import { noteRefusal } from "./last-refusal.js";
import { denied } from "./linker.js";

/**
 * Node's permission model has no rule for signals. A PID namespace hides the host where there is one; everywhere,
 * the two native functions that send them are taken away, and the permission model refuses the way to get them back.
 */
export function removeSignals(ownPid: number): void {
  const natives = process as unknown as Record<"_kill" | "_debugProcess", (pid: number, signal: number) => number>;
  const { _kill: kill } = natives;
  const { pid: innerPid } = process;
  const refuse = (pid: number): never => {
    throw denied({ grant: "spawn", resource: `a signal to process ${pid}` });
  };
  natives._kill = (pid, signal) => (pid === ownPid ? kill(innerPid, signal) : refuse(pid));
  natives._debugProcess = refuse;
}

/** Libraries ask these things as they load, and the system's own answers are errors or the user's folders. */
export function describeSandbox(home: string): void {
  os.homedir = () => process.env.HOME ?? home;
  os.tmpdir = () => home;
  const { networkInterfaces } = os;
  os.networkInterfaces = () => {
    try {
      return networkInterfaces();
    } catch {
      return {};
    }
  };
}

/**
 * These stubs are not the boundary: the kernel or Node is. But they refuse late and obscurely, with ENETUNREACH or a DNS
 * timeout, and a caller should learn at once which grant is missing.
 */
export function explainNetworkDenials(): void {
  const refuse = (target: object, methods: RegExp, describe: (args: unknown[]) => Omit<Refusal, "grant">) => {
    for (const name of Object.getOwnPropertyNames(target).filter((each) => methods.test(each))) {
      (target as Record<string, unknown>)[name] = (...args: unknown[]) => {
        throw denied({ grant: "network", ...describe(args) });
      };
    }
  };
  refuse(net.Socket.prototype, /^connect$/, endpoint);
  refuse(net.Server.prototype, /^listen$/, (args) => ({ ...endpoint(args), isServer: true }));
  refuse(dgram.Socket.prototype, /^(bind|connect|send)$/, () => ({ resource: "a UDP socket" }));
  for (const target of [dns, dns.promises, dns.Resolver.prototype, dns.promises.Resolver.prototype]) {
    refuse(target, /^(lookup|resolve|reverse)/, ([name]) => ({ resource: `DNS for ${name}` }));
  }
}

/** Notes the refusals that Node or the system makes, where a library is likely to replace the error with its own. */
export function watchForRefusals(): void {
  const { dlopen } = process;
  process.dlopen = (...args) => {
    try {
      dlopen(...args);
    } catch (error) {
      throw noteRefusal(error as Error);
    }
  };
  const { connect } = net.Socket.prototype;
  net.Socket.prototype.connect = function (this: net.Socket, ...args: unknown[]) {
    if (endpoint(args).isUnixSocket) this.once(errorMonitor as unknown as "error", noteRefusal);
    return Reflect.apply(connect, this, args);
  };
}

/** Where the arguments of `connect` or `listen` point. */
function endpoint(args: unknown[]): Pick<Refusal, "resource" | "isUnixSocket"> {
  const [first, second] = args.flat();
  // Node takes a string for a path unless it is a number, as a port from a variable is.
  const isPath = typeof first === "string" && Number.isNaN(Number(first));
  const listed = isPath ? { path: first } : { port: first, host: typeof second === "string" && second };
  const { path, host, port } = Object(typeof first === "object" ? first : listed) as Record<string, unknown>;
  if (path) return { resource: String(path), isUnixSocket: true };
  const name = net.isIPv6(String(host)) ? `[${host}]` : host || "localhost";
  return { resource: `${name}:${Number(port) || 0}` };
}
