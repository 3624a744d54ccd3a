import { setTimeout as sleep } from "node:timers/promises";
import type { Run } from "../../../protocol/call/run.js";
import type { ErrorData } from "../../../protocol/errors.js";
import type { Result } from "../../../protocol/plugin/context.js";
import type { Logger } from "../../log.js";
import type { ResumeOptions } from "../options.js";
import type { Owners } from "../owners.js";
import type { ClaimOptions, Recorder } from "../recorder.js";
import type { Supervisor } from "../supervisor.js";
import type { Tasks } from "../tasks.js";
import type { Filed } from "./agenda.js";
import type { Ledger } from "./ledger.js";

export interface ContinuationsDeps {
  ledger: Ledger;
  recorder: Recorder;
  supervisor: Supervisor;
  owners: Owners;
  tasks: Tasks;
  log: Logger;
}

/** Goes on with runs that must not depend on this process staying alive: those that were queued, decided or woken. */
export class Continuations {
  constructor(private readonly deps: ContinuationsDeps) {}

  /** Does `work` on a run. If this process dies or gives up first, the agenda has the run for a waker. */
  guard<T>(runId: string, work: () => Promise<T>): Promise<T> {
    const { ledger, owners, tasks, log } = this.deps;
    const perform = async () => {
      const held = await ledger.agenda.hold(runId, await owners.join());
      try {
        return await work();
      } finally {
        await this.letGo(held).catch((error) => {
          log.warn({ err: error, run: runId }, "could not update the agenda yet");
          owners.releaseLater(() => this.letGo(held));
        });
      }
    };
    return tasks.track(perform());
  }

  /** Resumes a run in its conversation's turn. A paused run that has nothing new to act on gives its Result. */
  resume({ id, conversation, user }: Run, options: ClaimOptions): Promise<Result> {
    const { supervisor, recorder } = this.deps;
    return supervisor.supervise({ id, conversation, user }, options, (bounds) =>
      recorder.resume(id, { ...options, ...bounds, isUnattended: true, onlyWithNews: true }),
    );
  }

  /** Like `resume`, but waits while another branch, or another approver, is still running it. */
  resumeWhenFree(run: Run, options: ClaimOptions): Promise<Result> {
    return whenFree(() => this.resume(run, options), options.signal);
  }

  /** Whether the run is under way, or has something to go on with. */
  async isUnfinished(runId: string): Promise<boolean> {
    const { recorder } = this.deps;
    const found = await recorder.find(runId);
    return found !== undefined && (!found.record.result || (await recorder.hasNews(found.record)));
  }

  private async letGo(held: Filed): Promise<void> {
    const { agenda } = this.deps.ledger;
    await ((await this.isUnfinished(held.runId)) ? agenda.release(held) : agenda.remove(held));
  }
}

/** Tries `resume` until the run is not running elsewhere. */
export async function whenFree(resume: () => Promise<Result>, signal: ResumeOptions["signal"]): Promise<Result> {
  for (;;) {
    const result = await resume().catch((error) =>
      isBusy(error) && !signal?.aborted ? undefined : Promise.reject(error),
    );
    if (result && (result.ok || !isBusy(result.error) || signal?.aborted)) return result;
    await sleep(100);
  }
}

const isBusy = ({ code, retryable }: ErrorData): boolean => code === "CONFLICT" && retryable === true;
