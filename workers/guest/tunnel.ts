// The plugin's side of a list of hosts; see runners/tunnel.ts. Nothing here is the boundary, since the host decides.
import dns from "node:dns";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import { promisify } from "node:util";
import { StandIns } from "../sandbox/network/stand-ins.js";
import { denied } from "./linker.js";

export type TunnelRequest = [id: number, host: string, port: number];
export type TunnelReply = {
  id: number;
  refused?: string;
  error?: { code?: string; message: string; syscall?: string };
};

type ConnectRequest = { oncomplete(status: number, handle: unknown, request: unknown, read: true, write: true): void };
type Handle = { close(): void; getpeername(into: object): void } & Record<
  "connect" | "connect6",
  (request: ConnectRequest) => number
>;
type Internals = { _normalizeArgs(args: unknown[]): [net.TcpNetConnectOpts & { path?: string }, (() => void) | null] };
type Callback = (error: Error | null, ...results: unknown[]) => void;

const { connect } = net.Socket.prototype;
/** The method by which Node gives a socket, TLS or not, a new handle when it tries a host's next address. */
const REINITIALIZE = Object.getOwnPropertySymbols(net.Socket.prototype).find(
  ({ description }) => description === "kReinitializeHandle",
) as symbol;

/** Every TCP client in Node ends in `Socket#connect`, which from now on gets its connection from the host. */
export function connectThroughHost(fd: number): void {
  const requests = new net.Socket({ fd, readable: false });
  const waiting = new Map<number, (reply: TunnelReply, handle: Handle) => void>();
  const standIns = new StandIns();
  let lastId = 0;
  process.on("message", (reply: TunnelReply, handle) => {
    waiting.get(reply.id)?.(reply, handle as unknown as Handle);
    waiting.delete(reply.id);
  });
  // Libraries take this to mean that a parent is listening.
  process.send = undefined;

  const refuse = net.Socket.prototype.connect;
  net.Socket.prototype.connect = function (this: net.Socket, ...args: unknown[]) {
    const [options, onConnect] = (net as unknown as Internals)._normalizeArgs(args.flat());
    if (options.path) return Reflect.apply(refuse, this, args);
    const host = standIns.hostOf(options.host || "localhost");
    const lookup = (_name: string, _options: unknown, done: Callback) => {
      Reflect.set(this, "_host", host);
      waiting.set(++lastId, ({ refused, error }, handle) => {
        if (refused) done(denied({ grant: "network", resource: refused }));
        else if (error) done(Object.assign(new Error(error.message), error));
        else if (this.connecting) adopt(this, handle, done);
        else handle.close();
      });
      requests.write(`${JSON.stringify([lastId, host.slice(0, 255), Number(options.port)] satisfies TunnelRequest)}\n`);
    };
    // Node would not call `lookup` for a host that is an address.
    const replaced = { host: "listed", lookup, autoSelectFamily: false, localAddress: undefined, localPort: undefined };
    return Reflect.apply(connect, this, [{ ...options, ...replaced }, onConnect]);
  };
  answerLookups(standIns);
}

/** Lets Node go on to connect as usual, on a handle that is connected already. */
function adopt(socket: net.Socket, handle: Handle, done: Callback): void {
  handle.connect = handle.connect6 = (request) => {
    process.nextTick(() => request.oncomplete(0, Reflect.get(socket, "_handle"), request, true, true));
    return 0;
  };
  // Node would also reset the stream, and so forget an `end()` that came before the connection.
  Reflect.set(socket, "_undestroy", () => {});
  Reflect.get(socket, REINITIALIZE).call(socket, handle);
  Reflect.deleteProperty(socket, "_undestroy");
  const peer = { address: "0.0.0.0" };
  handle.getpeername(peer);
  done(null, peer.address, net.isIP(peer.address));
}

/** Some clients look a name up first, and then connect to its address. */
function answerLookups(standIns: StandIns): void {
  const addressOf = (name: string) => (net.isIP(name) ? name : (standIns.addressOf(name) ?? name));
  const results: Record<string, (name: string, options?: { all?: boolean; ttl?: boolean }) => unknown> = {
    lookup(name, options) {
      const found = { address: addressOf(name), family: net.isIP(name) || 4 };
      return options?.all ? [found] : found;
    },
    resolve4: (name, options) => [options?.ttl ? { address: addressOf(name), ttl: 60 } : addressOf(name)],
    resolve6: () => [],
  };
  for (const [method, resultOf] of Object.entries(results)) {
    const promised = async (...args: Parameters<typeof resultOf>) => resultOf(...args);
    const withCallback = (name: string, ...rest: unknown[]) => {
      const done = rest.pop() as Callback;
      const result = resultOf(name, rest[0] as object) as object;
      process.nextTick(done, null, ...(Array.isArray(result) ? [result] : Object.values(result)));
    };
    Object.assign(withCallback, { [promisify.custom]: promised });
    for (const target of [dns, dns.Resolver.prototype]) if (method in target) Reflect.set(target, method, withCallback);
    for (const target of [dns.promises, dns.promises.Resolver.prototype])
      if (method in target) Reflect.set(target, method, promised);
  }
  syncBuiltinESMExports();
}
