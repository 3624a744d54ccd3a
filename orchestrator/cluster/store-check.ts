import { hostname } from "node:os";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { Bus } from "../../protocol/nats/bus.js";
import type { PayloadOf } from "../../protocol/nats/notices.js";
import type { ClusterParts } from "./parts.js";
import { describePrivateStore, keepsHistoryHere, type StoreSharingParts, storeFault } from "./store-sharing.js";

/** How long other processes get to answer. Each may first have to open its store. */
const ANSWER_WAIT = 500;

type StoreUser = PayloadOf<"keeper">;

type Parts = Pick<ClusterParts, "owners" | "tasks" | "isClosed"> & StoreSharingParts;

/**
 * Finds the other processes that keep history, and whether they keep it in the same store. Each names its heartbeat,
 * which can be seen only in the store that it uses, whatever that is called and wherever it is mounted.
 */
export class StoreCheck {
  /** Present while answers are awaited. */
  private onAnswer: ((user: StoreUser) => void) | undefined;
  private isListening = false;

  constructor(
    private readonly parts: Parts,
    private readonly bus: Bus,
  ) {}

  /** Refuses a private store if another process keeps history elsewhere. */
  async requireOneHistory(): Promise<void> {
    const { parts } = this;
    if (parts.config.isLazy || !keepsHistoryHere(parts)) return;
    // It listens before it asks, so that of two processes that start together at least one hears of the other.
    if (!this.isListening) this.listen();
    const privacy = await describePrivateStore(parts);
    // The question is asked twice, as a process that ends just after answering takes its heartbeat with it.
    const outsider = privacy && (await this.findUserOfOtherStore()) && (await this.findUserOfOtherStore());
    if (!outsider) return;
    const other = `a process of this deployment (${outsider.host}, pid ${outsider.pid})`;
    throw storeFault(parts, `${privacy}, and ${other} has another history`);
  }

  private async findUserOfOtherStore(): Promise<StoreUser | undefined> {
    const { bus } = this;
    const outsiders: Promise<StoreUser | undefined>[] = [];
    this.onAnswer = (user) => outsiders.push(this.unlessInOurStore(user));
    bus.notify(bus.subjects.census, "census", null);
    await bus.roundTrip();
    await sleep(ANSWER_WAIT);
    // Answers that came during a stall are read first.
    await setImmediate();
    this.onAnswer = undefined;
    return (await Promise.all(outsiders)).find(Boolean);
  }

  private async unlessInOurStore(user: StoreUser): Promise<StoreUser | undefined> {
    const isSeen = await this.parts.owners.isAlive(user.owner).catch(() => true);
    return isSeen ? undefined : user;
  }

  private listen(): void {
    const { parts, bus } = this;
    this.isListening = true;
    bus.reader.listen(bus.subjects.census, (message) => {
      if (message.kind !== "notify" || message.body) return false;
      if (message.topic !== "census" && message.topic !== "keeper") return false;
      if (message.sender === bus.id) return true;
      if (message.topic === "keeper") this.onAnswer?.(message.payload);
      else if (!parts.isClosed() && keepsHistoryHere(parts)) void parts.tasks.track(this.answer());
      return true;
    });
  }

  private async answer(): Promise<void> {
    const { parts, bus } = this;
    // A process whose store cannot be opened has no history.
    const owner = await parts.owners.join().catch(() => undefined);
    if (owner) bus.notify(bus.subjects.census, "keeper", { owner, host: hostname(), pid: process.pid });
  }
}
