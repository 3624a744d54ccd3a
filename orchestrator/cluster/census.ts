import { hostname } from "node:os";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { Link } from "../../protocol/nats/link.js";
import type { PayloadOf } from "../../protocol/nats/notices.js";
import type { Core } from "../core.js";
import { keepsHistoryHere, privacyOf, storeFault } from "./reach.js";

/** How long the others get to answer. Their first answer may have to open their store. */
const PATIENCE = 500;

type Keeper = PayloadOf<"keeper">;

/**
 * Finds the other processes that keep history, and whether they keep it in the same store. Each names its heartbeat,
 * which can be seen only in the store that it uses, whatever that is called and wherever it is mounted.
 */
export class Census {
  /** Present while answers are awaited. */
  private onKeeper: ((keeper: Keeper) => void) | undefined;
  private isListening = false;

  constructor(
    private readonly core: Core,
    private readonly link: Link,
  ) {}

  /** Refuses a private store if another process keeps history elsewhere. */
  async requireOneHistory(): Promise<void> {
    const { core } = this;
    if (core.isLazy || !keepsHistoryHere(core)) return;
    // Before asking, so that of two that start together at least one hears of the other.
    if (!this.isListening) this.listen();
    const privacy = await privacyOf(core);
    // Twice, as a process that ends just after answering takes its heartbeat with it.
    const stranger = privacy && (await this.findStranger()) && (await this.findStranger());
    if (!stranger) return;
    const other = `a process of this deployment (${stranger.host}, pid ${stranger.pid})`;
    throw storeFault(core, `${privacy}, and ${other} has another history`);
  }

  private async findStranger(): Promise<Keeper | undefined> {
    const { link } = this;
    const strangers: Promise<Keeper | undefined>[] = [];
    this.onKeeper = (keeper) => strangers.push(this.unlessSeen(keeper));
    link.tell(link.subjects.census, "census", null);
    await link.settle();
    await sleep(PATIENCE);
    // Answers that came during a stall are read first.
    await setImmediate();
    this.onKeeper = undefined;
    return (await Promise.all(strangers)).find(Boolean);
  }

  private async unlessSeen(keeper: Keeper): Promise<Keeper | undefined> {
    const isSeen = await this.core.runs.owners.isAlive(keeper.owner).catch(() => true);
    return isSeen ? undefined : keeper;
  }

  private listen(): void {
    const { core, link } = this;
    this.isListening = true;
    link.listen(link.subjects.census, (message) => {
      if (message.kind !== "notify" || message.body) return false;
      if (message.topic !== "census" && message.topic !== "keeper") return false;
      if (message.sender === link.id) return true;
      if (message.topic === "keeper") this.onKeeper?.(message.payload);
      else if (!core.isClosed && keepsHistoryHere(core)) void core.runs.track(this.answer());
      return true;
    });
  }

  private async answer(): Promise<void> {
    const { core, link } = this;
    // With a store that cannot be opened, it has no history.
    const owner = await core.runs.owners.join().catch(() => undefined);
    if (owner) link.tell(link.subjects.census, "keeper", { owner, host: hostname(), pid: process.pid });
  }
}
