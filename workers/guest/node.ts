import { expose } from "comlink";
import { Guest, type Platform } from "./guest.js";
import { nodeLoader } from "./node-loader.js";

const CHECK_EVERY_MS = 100;
const CHECK_EVERY_BYTES = 16 * 2 ** 20;

/** Starts a guest in this process or thread, and gives the function that takes the host's lines. */
export function startNodeGuest(send: Platform["send"], outdate?: Platform["outdate"]): (text: string) => void {
  const guest = new Guest({ loader: nodeLoader, expose, send, outdate });
  process.on("uncaughtException", (error) => {
    guest.crash(error);
    process.exit(1);
  });
  process.on("exit", () => guest.leave());
  let waiting = 0;
  const receiveLate = (line: string) => {
    waiting--;
    guest.receive(line);
  };
  // A turn for each line lets a call's promises settle, and its reply leave, before the next call can block. A line
  // that comes alone has its turn already.
  return (text) => {
    if (waiting === 0 && !text.includes("\n")) return guest.receive(text);
    for (const line of text.split("\n")) {
      waiting++;
      setImmediate(receiveLate, line);
    }
  };
}

/** V8's heap limit leaves Buffers out. Where nothing can measure a worker from outside, it counts them itself. */
export function limitBuffers(maxMemory: number, onExcess: () => void): void {
  // Garbage counts until it is collected, which V8 does after 64 MB of it.
  const limit = maxMemory + 64 * 2 ** 20;
  const check = () => process.memoryUsage().arrayBuffers > limit && onExcess();
  setInterval(check, CHECK_EVERY_MS).unref();

  let unchecked = 0;
  for (const name of ["alloc", "allocUnsafe", "allocUnsafeSlow"] as const) {
    const allocate = Buffer[name] as (size: number, ...rest: unknown[]) => Buffer<ArrayBuffer>;
    Buffer[name] = (size: number, ...rest: unknown[]) => {
      unchecked += size;
      if (unchecked > CHECK_EVERY_BYTES) {
        unchecked = 0;
        check();
      }
      return allocate(size, ...rest);
    };
  }
}
