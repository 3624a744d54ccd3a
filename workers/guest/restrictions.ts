import dgram from "node:dgram";
import dns from "node:dns";
import net from "node:net";
import os from "node:os";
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
  const refuse = (target: object, methods: RegExp, describe: (args: unknown[]) => string) => {
    for (const name of Object.getOwnPropertyNames(target).filter((each) => methods.test(each))) {
      (target as Record<string, unknown>)[name] = (...args: unknown[]) => {
        throw denied({ grant: "network", resource: describe(args) });
      };
    }
  };
  refuse(net.Socket.prototype, /^connect$/, address);
  refuse(net.Server.prototype, /^listen$/, (args) => `a server on ${address(args)}`);
  refuse(dgram.Socket.prototype, /^(bind|connect|send)$/, () => "a UDP socket");
  for (const target of [dns, dns.promises, dns.Resolver.prototype, dns.promises.Resolver.prototype]) {
    refuse(target, /^(lookup|resolve|reverse)/, ([name]) => `DNS for ${name}`);
  }
}

function address(args: unknown[]): string {
  const [first, second] = args.flat();
  if (typeof first === "string") return first;
  const options = typeof first === "object" ? first : { port: first, host: typeof second === "string" && second };
  const { path, host, port } = Object(options) as Record<string, unknown>;
  return String(path || `${net.isIPv6(String(host)) ? `[${host}]` : host || "localhost"}:${port}`);
}
