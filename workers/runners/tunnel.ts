// Holds a Node plugin to a list of hosts, on any system that can deny it the network. The plugin has no network of its
// own: it asks for a connection, and the host makes it and hands over the socket. No bytes pass through the host.
import type { ChildProcess } from "node:child_process";
import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { Lines } from "../../protocol/util/lines.js";
import type { TunnelReply, TunnelRequest } from "../guest/tunnel.js";
import { type HostList, Refusal } from "../sandbox/network/hosts.js";

/** Connections being made at once. Further requests wait unread. */
const MAX_PENDING = 64;
const MAX_REQUEST = 1024;

type Channel = { onread(data?: ArrayBuffer): void; pendingHandle?: { close(): void } | null };

export function tunnel(
  child: ChildProcess,
  requests: Socket,
  hosts: HostList,
  refuse: (resource: string) => void,
): void {
  const send = oneWay(child);
  const lines = new Lines();
  const queue: string[] = [];
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  let pending = 0;

  const serve = async (line: string) => {
    const [id, host, port]: TunnelRequest = JSON.parse(line);
    try {
      const socket = await hosts.connect(String(host), Number(port), ended.signal);
      await send({ id }, socket);
      socket.destroy();
    } catch (error) {
      const { code, message, syscall } = error as NodeJS.ErrnoException;
      if (error instanceof Refusal) refuse(error.resource);
      await send(
        error instanceof Refusal ? { id, refused: error.resource } : { id, error: { code, message, syscall } },
      );
    }
  };
  const next = () => {
    for (; pending < MAX_PENDING && queue.length; pending++) {
      serve(queue.shift() as string)
        .catch(() => requests.destroy())
        .finally(() => {
          pending--;
          next();
        });
    }
    if (queue.length) requests.pause();
    else requests.resume();
  };
  requests.on("error", () => {});
  requests.on("data", (chunk: Buffer) => {
    for (const line of lines.take(chunk)?.split("\n") ?? []) queue.push(line);
    if (lines.held > MAX_REQUEST) requests.destroy();
    next();
  });
  child.once("exit", () => {
    queue.length = 0;
    ended.abort();
    requests.destroy();
  });
}

/**
 * Node's IPC is its only way to pass a socket, but it trusts the other end: a malformed message throws in the reader.
 * So all that the child writes is dropped unparsed, and the receipt that Node waits for after each socket is made here.
 */
function oneWay(child: ChildProcess): (reply: TunnelReply, socket?: Socket) => Promise<void> {
  const key = Object.getOwnPropertySymbols(child).find(({ description }) => description === "kChannelHandle");
  const channel: Channel = Reflect.get(child, key as symbol);
  const { onread: close } = channel;
  channel.onread = (data) => {
    channel.pendingHandle?.close();
    channel.pendingHandle = null;
    if (!data) close.call(channel);
  };
  let last = Promise.resolve();
  const send = (reply: TunnelReply, socket?: Socket) =>
    new Promise<void>((resolve) => {
      child.send(reply, socket && Reflect.get(socket, "_handle"), () => resolve());
      if (Reflect.get(child, "_handleQueue")) child.emit("internalMessage", { cmd: "NODE_HANDLE_ACK" });
    });
  return (reply, socket) => {
    last = last.then(() => send(reply, socket));
    return last;
  };
}
