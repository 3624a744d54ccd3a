import type { RunRecord } from "../index.js";
import { failure } from "../protocol/call/replies.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Dispose, Result } from "../protocol/plugin/context.js";
import { IdTable } from "../protocol/util/id-table.js";
import { Stop } from "../protocol/util/signals.js";
import { sharedTurn } from "../protocol/util/turns.js";
import type { ActiveRun } from "./repeats.js";

export type RunIdentity = Pick<RunRecord, "id" | "user" | "conversation">;
export type Work = (signal: Stop) => Promise<Result>;

/** The runs that this server is working on. */
export class ActiveRuns {
  private readonly runs = new IdTable<{ active: ActiveRun; run: RunIdentity }>();

  get size(): number {
    return this.runs.size;
  }

  launch(run: RunIdentity, work: Work, onEnd?: Dispose): ActiveRun {
    const stop = new Stop();
    const perform = async () => {
      // The work starts a moment later, so that the caller has its handle before the first chunk.
      await sharedTurn();
      try {
        return await work(stop);
      } catch (error) {
        return failure(run.id, ConclaveError.from(error, "UNAVAILABLE"));
      } finally {
        this.runs.delete(id);
        onEnd?.();
      }
    };
    const active: ActiveRun = { runId: run.id, result: perform(), cancel: () => stop.abort() };
    const id = this.runs.add({ active, run });
    return active;
  }

  /** Cancels the chosen runs, and gives their Results. */
  stop(isChosen: (run: RunIdentity) => boolean): Promise<Result[]> {
    const chosen = [...this.runs.values()].filter(({ run }) => isChosen(run)).map(({ active }) => active);
    for (const active of chosen) active.cancel();
    return Promise.all(chosen.map(({ result }) => result));
  }

  async settled(): Promise<void> {
    await Promise.all([...this.runs.values()].map(({ active }) => active.result));
  }
}
