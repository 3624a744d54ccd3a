// Holds any program to a list of hosts. The program has a network namespace with no way out, and the host holds the
// sockets that listen in it: one answers lookups, and the others take connections and carry their bytes onward.
import type { ChildProcess } from "node:child_process";
import { Socket as Datagrams } from "node:dgram";
import { setMaxListeners } from "node:events";
import { Server, type Socket } from "node:net";
import { answer } from "./dns.js";
import { type HostList, Refusal } from "./hosts.js";
import { StandIns } from "./stand-ins.js";

/** Each takes two of the host's descriptors. */
const MAX_CONNECTIONS = 256;
/** How long what a program sent before it ended may take to reach its host. */
const LINGER = 2000;

export function relay(child: ChildProcess, hosts: HostList, refuse: (resource: string) => void): void {
  const standIns = new StandIns();
  const listeners: (Server | Datagrams)[] = [];
  const open = new Set<Socket>();
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);

  const addressOf = (name: string) => {
    if (name === "localhost") return "127.0.0.1";
    if (hosts.has(name)) return standIns.addressOf(name);
    if (!name.endsWith(".arpa")) refuse(`DNS for ${name}`);
    return undefined;
  };

  const forward = async (inner: Socket) => {
    const { localAddress = "", localPort = 0 } = inner.on("error", () => {});
    if (open.size >= MAX_CONNECTIONS) return void inner.destroy();
    open.add(inner.unref());
    inner.allowHalfOpen = true;
    const address = localAddress.replace(/^::ffff:/, "");
    // Many clients turn "localhost" into an address without asking.
    const isLocalhost = ["127.0.0.1", "::1"].includes(address) && hosts.has("localhost", localPort);
    const host = isLocalhost && !hosts.has(address, localPort) ? "localhost" : standIns.hostOf(address);
    inner.on("close", () => open.delete(inner));
    try {
      join(inner, await hosts.connect(host, localPort, ended.signal));
    } catch (error) {
      if (error instanceof Refusal) refuse(error.resource);
      if (!inner.destroyed) inner.resetAndDestroy();
    }
  };

  // Only the launcher writes to this channel, and it waits for it to be let go before it becomes the program.
  child.on("message", (_, socket) => {
    if (socket instanceof Server) {
      listeners.push(socket.on("connection", forward).on("error", () => {}));
    } else if (socket instanceof Datagrams) {
      listeners.push(socket.on("error", () => {}));
      socket.on("message", (query, { port, address }) => {
        const reply = answer(query, addressOf);
        if (reply && port) socket.send(reply, port, address);
      });
    } else {
      child.send("go", () => child.connected && child.disconnect());
    }
  });
  child.once("exit", () => {
    child.removeAllListeners("message");
    for (const listener of listeners) listener.unref();
    setImmediate(() => listeners.map((listener) => listener.close()));
    setTimeout(() => {
      ended.abort();
      for (const socket of open) socket.destroy();
    }, LINGER).unref();
  });
}

/** An orderly end passes on as one, and so does a reset. */
function join(inner: Socket, outer: Socket): void {
  if (inner.destroyed) return void outer.destroy();
  for (const [from, to] of [
    [inner, outer],
    [outer, inner],
  ] as const) {
    from.unref().setNoDelay(true).pipe(to);
    from.on("close", () => {
      if (from.readableEnded && from.writableFinished) to.destroySoon();
      else if (to.destroyed || to.writableEnded) to.destroy();
      else to.resetAndDestroy();
    });
  }
}
