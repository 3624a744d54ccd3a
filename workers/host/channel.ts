import { MessageChannel, type MessagePort } from "node:worker_threads";
import type { Log } from "../../protocol/plugin/context.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import { type GuestFrame, type HostFrame, parseGuestFrame } from "../frames.js";
import type { Launch } from "../runners/index.js";
import { type Ending, type Peer, type Report, type Runner, WINDOW, type Wire } from "../runners/wire.js";
import { Heartbeat } from "./heartbeat.js";

/** Room in a frame for what surrounds the payload. */
const ENVELOPE = 256 * 1024;
/** Past either of these limits a batch leaves at once, so that the guest works on it while the host fills the next. */
const MAX_BATCH_FRAMES = 32;
const MAX_BATCH_LENGTH = 64 * 1024;
const MAX_UNSENT = 2 ** 30;

/** The host's end of the connection to one guest. Nothing that the guest sends gets past it unchecked. */
export class Channel implements Peer {
  /** Settles when the worker has really gone. */
  readonly ended: Promise<Ending>;
  readonly heartbeat = new Heartbeat(() => {
    this.flush();
    this.runner.send("");
  });
  readonly port: MessagePort;
  readonly runner: Runner;
  private readonly wire: Wire;
  private killedFor?: Ending;
  private reported?: Ending;
  private batch = { text: "", frames: 0 };

  constructor(
    launch: Launch,
    { maxMemory, maxPayload }: Pick<Placement, "maxMemory" | "maxPayload">,
    private readonly log: Log,
    private readonly onFrame: (frame: GuestFrame, size: number) => void,
  ) {
    const { port1, port2 } = new MessageChannel();
    const shared = new SharedArrayBuffer(16);
    const gauges = {
      unread: new Int32Array(shared, 0, 1),
      unsent: new Int32Array(shared, 4, 1),
      due: new Float64Array(shared, 8, 1),
    };
    this.port = port1.on("message", (report: Report) => this.receive(report));
    this.wire = { port: port2, ...gauges, maxMemory, maxFrame: maxPayload + ENVELOPE };
    this.runner = launch(this.wire, this);
    this.ended = new Promise((resolve) => port1.once("close", resolve)).then(async () => {
      const known = await this.runner.release();
      return this.killedFor ?? this.reported ?? known ?? { reason: "it ended" };
    });
  }

  /** Frames sent in one turn of the event loop travel together. */
  send(frame: HostFrame): void {
    if (this.killedFor) return;
    const line = JSON.stringify(frame);
    const { batch } = this;
    batch.text = batch.frames ? `${batch.text}\n${line}` : line;
    if (++batch.frames >= MAX_BATCH_FRAMES || batch.text.length > MAX_BATCH_LENGTH) this.flush();
    else if (batch.frames === 1) process.nextTick(this.flush);
  }

  /** Keeps Node alive until `rest`, and tells the supervisor when every call in flight will be overdue. */
  expect(deadline: number): void {
    const due = this.wire.due[0] as number;
    if (!due) this.port.ref();
    if (deadline > due) this.wire.due[0] = deadline;
  }

  rest(): void {
    this.wire.due[0] = 0;
    if (!this.killedFor) this.port.unref();
  }

  kill(ending: Ending): void {
    if (this.killedFor) return;
    this.killedFor = ending;
    this.port.ref();
    this.runner.kill();
  }

  private readonly flush = (): void => {
    if (this.runner.unsent() > MAX_UNSENT) this.kill({ reason: "it stopped reading what it was sent" });
    else if (this.batch.frames) this.runner.send(this.batch.text);
    this.batch = { text: "", frames: 0 };
  };

  private receive(report: Report): void {
    if (typeof report === "string") {
      this.read(report);
      const { unread } = this.wire;
      // The sender is woken only after the event loop has turned, or a flood on this port would starve the others.
      if (Atomics.sub(unread, 0, report.length + 1) > WINDOW) setImmediate(() => Atomics.notify(unread, 0));
    } else if ("ending" in report) {
      this.reported ??= report.ending;
    } else {
      this.log[report.level](report.printed);
    }
  }

  read(text: string): void {
    for (const line of text.split("\n")) {
      if (this.killedFor) break;
      if (!line) {
        this.heartbeat.pong();
        continue;
      }
      try {
        this.onFrame(parseGuestFrame(line), line.length);
      } catch {
        this.kill({ reason: "it sent a malformed message" });
      }
    }
  }
}
