import { Worker } from "node:worker_threads";
import type { Packed } from "./bodies.js";
import type { Bus } from "./bus.js";
import { type Announcement, notice, TICK } from "./notices.js";
import type { PulseData } from "./pulse.js";

/** Tells other processes what this process serves, and that it is alive. */
export class Presence {
  private readonly thread: Worker;
  private readonly pulse: string;
  private latest: { text: string; packed: Packed } | undefined;
  private hasLeft = false;

  constructor(
    private readonly bus: Bus,
    dir: string,
    private readonly describe: () => Announcement,
  ) {
    const { settings, subjects } = bus;
    this.pulse = JSON.stringify(notice(bus.id, "pulse", null));
    const workerData: PulseData = { settings, dir, subject: subjects.presence, text: this.pulse, every: TICK };
    this.thread = new Worker(new URL("./pulse.js", import.meta.url), { workerData, execArgv: [] });
    this.thread.on("error", (err) => bus.log.warn({ err }, "this worker will be taken for dead if its loop blocks"));
    this.thread.unref();

    bus.reader.listen(subjects.roll, (message) => {
      const isRoll = message.kind === "notify" && message.topic === "roll";
      if (isRoll) this.update(true);
      return isRoll;
    });
    bus.on("reconnect", () => this.update());
    bus.on("tick", () => this.hasLeft || bus.publish(subjects.presence, this.pulse));
  }

  /** Announces this process, if anything has changed or if somebody has asked. */
  update(isAsked = false): void {
    if (this.hasLeft) return;
    const { bus } = this;
    const hello = notice(bus.id, "hello", { ...this.describe(), checks: true, reconnects: bus.reconnects });
    const text = JSON.stringify(hello);
    if (text !== this.latest?.text) {
      if (this.latest) bus.bodies.release(this.latest.packed);
      this.latest = { text, packed: bus.bodies.pack(hello) };
    } else if (!isAsked) return;
    // The announcement goes ahead of posted replies, as their receivers may count on what it says.
    bus.publish(bus.subjects.presence, this.latest.packed.text);
  }

  /** `clean` says that every call that came here has had its answer. */
  async leave(clean: boolean): Promise<void> {
    const { bus } = this;
    this.hasLeft = true;
    bus.publishNow(bus.subjects.presence, JSON.stringify(notice(bus.id, "bye", { clean })));
    await this.thread.terminate();
  }
}
