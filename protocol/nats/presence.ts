import { Worker } from "node:worker_threads";
import type { Packed } from "./bodies.js";
import type { Link } from "./link.js";
import { type Announcement, notice, TICK } from "./notices.js";
import type { PulseData } from "./pulse.js";

/** Tells the others what this process serves, and that it is alive. */
export class Presence {
  private readonly thread: Worker;
  private readonly pulse: string;
  private latest: { text: string; packed: Packed } | undefined;
  private hasLeft = false;

  constructor(
    private readonly link: Link,
    dir: string,
    private readonly describe: () => Announcement,
  ) {
    const { settings, subjects } = link;
    this.pulse = JSON.stringify(notice(link.id, "pulse", null));
    const workerData: PulseData = { settings, dir, subject: subjects.presence, text: this.pulse, every: TICK };
    this.thread = new Worker(new URL("./pulse.js", import.meta.url), { workerData, execArgv: [] });
    this.thread.on("error", (err) => link.log.warn({ err }, "this worker will be taken for dead if its loop blocks"));
    this.thread.unref();

    link.listen(subjects.roll, (message) => {
      const isRoll = message.kind === "notify" && message.topic === "roll";
      if (isRoll) this.update(true);
      return isRoll;
    });
    link.on("reconnect", () => this.update());
    link.on("tick", () => this.hasLeft || link.publish(subjects.presence, this.pulse));
  }

  /** Announces this process, if anything has changed or if somebody has asked. */
  update(isAsked = false): void {
    if (this.hasLeft) return;
    const { link } = this;
    const hello = notice(link.id, "hello", { ...this.describe(), checks: true, reconnects: link.reconnects });
    const text = JSON.stringify(hello);
    if (text !== this.latest?.text) {
      if (this.latest) link.bodies.release(this.latest.packed);
      this.latest = { text, packed: link.bodies.pack(hello) };
    } else if (!isAsked) return;
    // Ahead of the replies that are waiting, as their receivers may count on what it tells.
    link.publish(link.subjects.presence, this.latest.packed.text);
  }

  /** `clean` says that every call that came here has had its answer. */
  async leave(clean: boolean): Promise<void> {
    const { link } = this;
    this.hasLeft = true;
    link.announce(link.subjects.presence, JSON.stringify(notice(link.id, "bye", { clean })));
    await this.thread.terminate();
  }
}
