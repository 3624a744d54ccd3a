import type { Secrets } from "../../config/secrets.js";
import { now } from "../../protocol/call/clock.js";
import { failure } from "../../protocol/call/replies.js";
import type { Run } from "../../protocol/call/run.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Result } from "../../protocol/plugin/context.js";
import { LONGEST_TIMER } from "../../protocol/settings/schemas.js";
import { IdTable } from "../../protocol/util/id-table.js";
import { Stop, whenAborted } from "../../protocol/util/signals.js";
import type { InFlight } from "../dispatch/in-flight.js";
import { type OpenCall, openCall } from "./open-calls.js";
import type { StartOptions, Supervision } from "./options.js";
import type { Tasks } from "./tasks.js";
import type { Turns } from "./turns.js";

/** Milliseconds past its deadline in which a run that has not begun may still end with a more exact error. */
const GRACE = 50;

export interface SupervisorDeps {
  turns: Turns;
  tasks: Tasks;
  inFlight: InFlight;
  secrets: Secrets;
  isClosed(): boolean;
}

export function closed(): ConclaveError {
  return new ConclaveError("UNAVAILABLE", "the orchestrator is closed");
}

/** Knows the runs that are under way in this process, so that they can be cancelled and waited for. */
export class Supervisor {
  private readonly running = new IdTable<{ run: Run; stop: Stop; ended?: Promise<Result> }>();

  constructor(private readonly deps: SupervisorDeps) {}

  /** Runs `work` in the conversation's turn, where `cancel` and `drain` can reach it. A throw becomes a Result. */
  supervise(run: Run, options: StartOptions, work: (bounds: Supervision) => Promise<Result>): Promise<Result> {
    const { turns, tasks, secrets } = this.deps;
    const stop = new Stop();
    const entry = { run, stop, ended: undefined as Promise<Result> | undefined };
    const { signal, timeout } = options;
    const unfollow = signal && whenAborted(signal, () => stop.abort(signal.reason));
    const deadline = now() + (timeout ?? Number.POSITIVE_INFINITY);
    const late = timeout === undefined ? undefined : timeOutUnlessLaunched(run, timeout);
    const onLaunch = () => clearTimeout(late?.timer);
    const begin = () => work({ signal: stop, deadline, onLaunch });
    const perform = async () => {
      try {
        if (this.deps.isClosed()) throw closed();
        return await (run.conversation === undefined ? begin() : turns.take(run, stop, deadline, begin));
      } catch (error) {
        const { code, message, retryable } = ConclaveError.from(error, "UNAVAILABLE");
        return failure(run.id, new ConclaveError(code, secrets.redact(message), { retryable }));
      } finally {
        this.running.delete(id);
        clearTimeout(late?.timer);
        unfollow?.();
        tasks.end();
      }
    };
    const id = this.running.add(entry);
    tasks.begin();
    entry.ended = perform();
    return late ? Promise.race([entry.ended, late.result]) : entry.ended;
  }

  /** Cancels the chosen runs that are under way in this process, waits for their end, and says whether there were any. */
  async cancel(isChosen: (run: Run) => boolean): Promise<boolean> {
    const chosen = [...this.running.values()].filter(({ run }) => isChosen(run));
    const calls = this.deps.inFlight.calls.filter(({ run }) => isChosen(run));
    for (const { stop } of chosen) stop.abort();
    for (const call of calls) call.abort(new ConclaveError("CANCELLED", "the run was cancelled"));
    await Promise.all(chosen.map(({ ended }) => ended));
    return chosen.length + calls.length > 0;
  }

  /** The calls of a run that this process has made, and that have not ended. */
  callsOf(runId: string): OpenCall[] {
    return this.deps.inFlight.calls.flatMap((call) =>
      call.run.id === runId && call.parent && call.isJournalled && call.key ? [openCall(call, call.key)] : [],
    );
  }

  stopAll(reason: ConclaveError): void {
    for (const { stop } of this.running.values()) stop.abort(reason);
  }

  /** Waits for what is under way, and cancels what is left after `limit` milliseconds. */
  async drain(limit: number): Promise<void> {
    const { inFlight, tasks } = this.deps;
    // The cause lets a plugin tell a shutdown, after which the run may be resumed, from a user's cancellation.
    const reason = new ConclaveError("CANCELLED", "the orchestrator closed before this call finished", {
      cause: closed(),
    });
    const cutOff = () => {
      this.stopAll(reason);
      for (const call of inFlight.calls) call.abort(reason);
      // A plugin's timer may still be starting calls, so this repeats.
      timer = setTimeout(cutOff, 10);
    };
    let timer = setTimeout(cutOff, limit);
    do await Promise.all([tasks.idle(), inFlight.idle()]);
    while (!tasks.isIdle);
    clearTimeout(timer);
  }
}

/** A locked store must not hold the caller past its timeout. The run goes on, only to record that its time ran out. */
function timeOutUnlessLaunched({ id }: Run, timeout: number): { timer?: NodeJS.Timeout; result: Promise<Result> } {
  let timer: NodeJS.Timeout | undefined;
  const result = new Promise<Result>((resolve) => {
    const message = `the run could not begin within ${timeout} ms, as the store did not answer`;
    const giveUp = () => resolve(failure(id, new ConclaveError("TIMEOUT", message)));
    if (timeout < LONGEST_TIMER - GRACE) timer = setTimeout(giveUp, timeout + GRACE);
  });
  return { timer, result };
}
