import { availableParallelism } from "node:os";
import { Piscina } from "piscina";
import type { Placement } from "../../protocol/plugin/placement.js";
import type { Bundle } from "../code/bundle.js";
import type { Sandbox } from "../sandbox/index.js";
import { pin } from "../sandbox/pins.js";
import { removeHome } from "./home.js";
import { nodeCommand } from "./node.js";
import { childSockets } from "./process.js";
import { outOfMemory, type Peer, type Runner, type Wire } from "./wire.js";

export type Launch = (wire: Wire, peer: Peer) => Runner;

type Job = [module: string, exported: string, argument: object];

/** A start that takes longer is waiting for something other than the processor, and gives up its turn. */
const MAX_TURN = 2000;

/**
 * A piscina pool of one thread. A task only hands the thread its wire: one that lasted would keep Node alive, and a
 * task for each call could not be cancelled without ending the thread.
 */
function thread(options?: ConstructorParameters<typeof Piscina>[0]): Piscina {
  const filename = urlOf("../../protocol/pool/entry.cjs");
  const fixed = { minThreads: 0, maxThreads: 1, idleTimeout: Infinity, recordTiming: false, execArgv: [] };
  return new Piscina({ filename, atomics: "disabled", ...fixed, ...options }).on("error", () => {});
}

function urlOf(module: string): string {
  return new URL(module, import.meta.url).href;
}

function handOver(pool: Piscina, wire: Wire, peer: Peer, job: Job): void {
  const { port } = wire;
  pool.run(job, { transferList: [port] as never }).catch((error) => {
    pool.emit("error", error);
    // The other end may lie unread in a thread whose module failed to load, where nothing would close it.
    peer.kill({ reason: `it could not be started: ${error.message}` });
    peer.port.close();
  });
}

/** The threads and processes of one orchestrator. */
export class Runners {
  private supervisor?: Piscina;
  /** A thread that has QuickJS compiled and waits for the next `wasm` worker. */
  private spare?: Piscina;
  private isClosed = false;
  private freeTurns = availableParallelism() * 2;
  private readonly waiting: (() => void)[] = [];

  constructor(private readonly sandbox: Sandbox) {}

  /** Throws if this host cannot give the plugin its placement. */
  async launcher(placement: Placement, bundle: Bundle): Promise<Launch> {
    if (placement.isolation === "process") {
      const { confinement, ...command } = await nodeCommand(this.sandbox, placement, bundle);
      if (this.isClosed) removeHome(command.guest.home);
      return (wire, peer) => {
        const { rendezvous, runner } = childSockets(peer, wire.maxFrame);
        this.supervisor ??= thread();
        handOver(this.supervisor, wire, peer, [
          urlOf("./supervisor.js"),
          "supervise",
          { wire, command, rendezvous, grace: placement.grace },
        ]);
        return { ...runner, confinement, outdated: command.pinned.length ? pin(command.pinned) : undefined };
      };
    }
    if (placement.isolation === "thread") {
      const resourceLimits = { maxOldGenerationSizeMb: Math.ceil(placement.maxMemory / 2 ** 20) };
      return (wire, peer) => inThread(thread({ resourceLimits }), wire, peer, [urlOf("./thread.js"), "run", wire]);
    }
    return (wire, peer) => {
      const pool = this.spare ?? thread();
      this.spare = thread();
      this.spare.run([urlOf("./quickjs.js"), "warmUp"]).catch(() => {});
      return inThread(pool, wire, peer, [urlOf("./quickjs.js"), "run", wire]);
    };
  }

  /** Waits for a turn to start a worker, and gives the function that ends the turn. */
  async turn(): Promise<() => void> {
    if (this.freeTurns > 0) this.freeTurns--;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    let isOver = false;
    const end = () => {
      if (isOver) return;
      isOver = true;
      clearTimeout(timer);
      const next = this.waiting.shift();
      if (next) next();
      else this.freeTurns++;
    };
    const timer = setTimeout(end, MAX_TURN);
    return end;
  }

  /** From now on, a launcher that is being made will not be used. */
  beginClose(): void {
    this.isClosed = true;
  }

  /** Call it when every worker has ended. */
  async close(): Promise<void> {
    const { supervisor, spare } = this;
    this.supervisor = this.spare = undefined;
    // A supervisor that did not load has nothing to shut down, and its workers have reported why.
    await supervisor?.run([urlOf("./supervisor.js"), "shutDown"]).catch(() => {});
    await Promise.all([supervisor?.destroy(), spare?.destroy()]);
  }
}

function inThread(pool: Piscina, wire: Wire, peer: Peer, job: Job): Runner {
  let failure: (Error & { code?: string }) | undefined;
  let destroyed: Promise<void> | undefined;
  const destroy = () => {
    destroyed ??= pool.destroy();
    return destroyed;
  };
  pool.on("error", (error) => {
    failure ??= error;
    destroy();
  });
  handOver(pool, wire, peer, job);
  return {
    send(text) {
      Atomics.add(wire.unsent, 0, text.length);
      peer.port.postMessage(text);
    },
    unsent: () => Atomics.load(wire.unsent, 0),
    kill: destroy,
    async release() {
      await destroy();
      if (failure?.code === "ERR_WORKER_OUT_OF_MEMORY") return outOfMemory(wire.maxMemory);
      return failure && { reason: failure.message };
    },
  };
}
