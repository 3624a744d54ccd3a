// Runs in a piscina worker that serves one `thread` plugin.
import { limitBuffers, startNodeGuest } from "../guest/node.js";
import { connect, quit } from "./connect.js";
import { outOfMemory, printer, report, type Wire } from "./wire.js";

export function run(wire: Wire): void {
  const print = printer(wire);
  for (const [stream, level] of [
    [process.stdout, "info"],
    [process.stderr, "warn"],
  ] as const) {
    stream.write = (text: string | Uint8Array, ...rest: unknown[]) => {
      print(level, text);
      rest.find((argument) => typeof argument === "function")?.();
      return true;
    };
  }
  process.on("exit", (code) => report(wire, { ending: { reason: `it exited with code ${code}` } }));
  limitBuffers(wire.maxMemory, () => quit(wire, outOfMemory(wire.maxMemory)));
  connect(wire, startNodeGuest);
}
