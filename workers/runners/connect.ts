import { type Ending, oversized, report, WINDOW, type Wire } from "./wire.js";

/** Ends this thread, and tells the host why. */
export function quit(wire: Wire, ending: Ending): never {
  report(wire, { ending });
  process.exit(1);
}

/** Joins a guest that runs in this thread to the host. */
export function connect(wire: Wire, startGuest: (send: (line: string) => void) => (text: string) => void): void {
  const receive = startGuest((line) => {
    if (line.length > wire.maxFrame) quit(wire, oversized(wire.maxFrame));
    Atomics.add(wire.unread, 0, line.length + 1);
    report(wire, line);
    for (let unread = Atomics.load(wire.unread, 0); unread > WINDOW; unread = Atomics.load(wire.unread, 0)) {
      Atomics.wait(wire.unread, 0, unread);
    }
  });
  wire.port.on("message", (text: string) => {
    Atomics.sub(wire.unsent, 0, text.length);
    receive(text);
  });
}
