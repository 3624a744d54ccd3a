import { setTimeout as sleep } from "node:timers/promises";
import { now } from "../../protocol/call/clock.js";
import type { Run } from "../../protocol/call/run.js";
import { ConclaveError, type ErrorCode } from "../../protocol/errors.js";
import type { Dispose } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";
import { LONGEST_TIMER } from "../../protocol/settings/schemas.js";
import { backoff } from "../../protocol/util/backoff.js";
import { type Signal, whenAborted } from "../../protocol/util/signals.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Logger } from "../log.js";
import { noteSpeaker } from "./memories.js";
import type { Owners } from "./owners.js";
import { markInterrupted } from "./unfinished/marks.js";

type Wait = (promise: Promise<unknown>) => Promise<void>;

const LOCKS = ["turns"];
const POLL = { first: 5, longest: 200 };

export interface TurnsDeps {
  config: ActiveConfig;
  store(): Promise<Store>;
  owners: Owners;
  log: Logger;
}

/** Makes the runs of one conversation take turns: by a line in this process, and by a lock in a store that others share. */
export class Turns {
  private readonly lines = new Map<string, { last: Promise<unknown>; length: number }>();

  constructor(private readonly deps: TurnsDeps) {}

  async take<T>(run: Run, signal: Signal, deadline: number, work: () => Promise<T>): Promise<T> {
    const key = JSON.stringify([run.user, run.conversation]);
    const line = this.lines.get(key) ?? { last: Promise.resolve(), length: 0 };
    if (line.length > this.deps.config.limits.queue) {
      throw new ConclaveError("OVERLOADED", `${line.length} runs are waiting in this conversation (limits.queue)`);
    }
    const ahead = line.last;
    let done!: (after: Promise<unknown>) => void;
    line.last = new Promise((resolve) => {
      done = resolve;
    });
    this.lines.set(key, line);
    const wait: Wait = (promise) => waitFor(promise, signal, deadline);
    try {
      if (line.length++ > 0) await wait(ahead);
      const store = await this.deps.store();
      const unlock = (await store.reach()) === "process" ? undefined : await this.lock(store, run, key, wait);
      try {
        if (run.user !== undefined) await noteSpeaker(store, run.user, run.conversation as string);
        return await work();
      } finally {
        await unlock?.().catch((error) => {
          this.deps.log.warn({ err: error }, "could not release a conversation yet");
          this.deps.owners.releaseLater(unlock);
        });
      }
    } finally {
      // One that gave up early must not let the next overtake those ahead of it.
      done(ahead);
      if (--line.length === 0) this.lines.delete(key);
    }
  }

  private async lock(store: Store, run: Run, key: string, wait: Wait): Promise<() => Promise<void>> {
    for (let pauses = 0, ifRevision = 0; ; pauses++) {
      const owner = await this.deps.owners.join();
      const revision = await store.put(LOCKS, key, owner, { ifRevision });
      if (revision !== null) return () => store.delete(LOCKS, key, { ifRevision: revision });
      const held = await store.get(LOCKS, key);
      // This process runs one turn at a time, so a lock in its own name is one that it failed to release.
      const isFree = !held || held.value === owner || !(await this.deps.owners.isAlive(String(held.value)));
      if (held && isFree) await markInterrupted(store, run);
      ifRevision = isFree ? (held?.revision ?? 0) : 0;
      if (!isFree) await wait(sleep(backoff(pauses, POLL)));
    }
  }
}

/** Gives up when the run is cancelled or out of time. */
function waitFor(promise: Promise<unknown>, signal: Signal, deadline: number): Promise<void> {
  let timer: NodeJS.Timeout;
  let unfollow: Dispose;
  return new Promise<void>((resolve, reject) => {
    const giveUp = (code: ErrorCode, why: string) => () =>
      reject(new ConclaveError(code, `${why} while it waited for its turn in the conversation`));
    timer = setTimeout(
      giveUp("TIMEOUT", "the run's time ran out"),
      Math.min(LONGEST_TIMER, Math.max(0, deadline - now())),
    );
    unfollow = whenAborted(signal, giveUp("CANCELLED", "the run was cancelled"));
    promise.then(() => resolve());
  }).finally(() => {
    clearTimeout(timer);
    unfollow();
  });
}
