import { DEFAULT_ATTEMPTS } from "../../config/nats.js";
import { Call, type CallRequest } from "../../protocol/call/call.js";
import { cancelOn } from "../../protocol/call/cancellation.js";
import { resultOf } from "../../protocol/call/replies.js";
import type { Run } from "../../protocol/call/run.js";
import type { ConclaveError } from "../../protocol/errors.js";
import type { Result } from "../../protocol/plugin/context.js";
import type { Dispatcher } from "../dispatch/dispatcher.js";
import type { Events } from "../dispatch/events.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { LaunchOptions } from "./options.js";

export interface LauncherDeps {
  config: ActiveConfig;
  dispatcher: Pick<Dispatcher, "address" | "send">;
  events: Pick<Events, "has" | "announce">;
  isRehearsal: boolean;
}

/** Makes a run's first call, and announces its message and its reply. */
export class Launcher {
  constructor(private readonly deps: LauncherDeps) {}

  /** How often an unattended run may be launched before its failure is final. */
  get maxTries(): number {
    return this.deps.config.plan.config.nats?.runs.attempts ?? DEFAULT_ATTEMPTS;
  }

  /** `onError` gets the error as a retry of this same run should judge it. The Result speaks of a new run. */
  launch(run: Run, input: unknown, options: LaunchOptions, onError?: (error: ConclaveError) => void): Promise<Result> {
    const { config, dispatcher, events } = this.deps;
    const { agent = config.entry, timeout, deadline, signal } = options;
    if (this.deps.isRehearsal) run.isRehearsal = true;
    const tool = dispatcher.address(options.desk ?? agent);
    const request: CallRequest = {
      run,
      from: "",
      to: tool?.to ?? options.desk ?? agent,
      input,
      operation: tool?.operation,
      history: options.history,
      budget: options.budget ?? config.plan.config.budget,
      sink: options.onChunk,
      traceparent: options.traceparent,
    };
    return new Promise((resolve) => {
      const call = new Call(request, () => {
        if (call.error) onError?.(call.error);
        const result = resultOf(call);
        if (this.isHeard("reply.ready", run)) events.announce("reply.ready", () => ({ agent, ...result }), run);
        resolve(result);
      });
      if (timeout !== undefined) call.clock.limit(timeout);
      if (deadline !== undefined) call.clock.limit(deadline - call.clock.startedAt);
      options.onLaunch?.();
      if (signal) cancelOn(signal, call);
      if (this.isHeard("message.received", run)) {
        events.announce("message.received", () => ({ agent, runId: run.id, input }), run);
      }
      dispatcher.send(call);
    });
  }

  /** A plugin that hears these events may pass them on to customers, so a rehearsal has none. */
  private isHeard(event: string, run: Run): boolean {
    return !run.isRehearsal && this.deps.events.has(event);
  }
}
