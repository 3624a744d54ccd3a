import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Call, StepRecorder } from "../../protocol/call.js";
import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { JournalMode } from "../../protocol/nats/host.js";
import type { Core } from "../core.js";
import { Caller, type Filed, type Hear } from "./caller.js";
import { Descriptions } from "./descriptions.js";
import { type Approval, approvalsOf, digest, type Step, scan, stepsOf } from "./records.js";

export const ROOT_KEY = "run";

/** The outcomes that one key has had: those that stand and are still to be given, and the last of all. */
type Tries = { standing: Filed[]; last: Filed };

/**
 * The record of one run's steps. A caller learns a step's outcome only once it is stored.
 *
 * In the mode `new` there is nothing to read. `resume` answers finished steps from the record and runs the rest.
 * `replay` runs only the coordinators and model agents, answers all else from the record, and writes nothing.
 */
export class Journal implements StepRecorder {
  private readonly callers = new WeakMap<Call, Caller>();
  private readonly writes = new Set<Promise<unknown>>();
  private recorded: Promise<Map<string, Tries>> | undefined;
  private described: Descriptions | undefined;

  constructor(
    private readonly core: Core,
    private readonly runId: string,
    readonly mode: JournalMode,
  ) {}

  get descriptions(): Descriptions {
    this.described ??= new Descriptions(this.core, this.runId, this.mode);
    return this.described;
  }

  step(call: Call, payload: Json, proceed: () => void): void {
    const { parent, from, to, step, operation } = call;
    // The callee may change its payload, so the record takes its own copy first.
    const input = JSON.stringify(payload);
    const caller = parent && this.callerOf(parent);
    call.key = caller?.name(call, digest(JSON.stringify([from, to, step, operation]) + input)) ?? ROOT_KEY;
    // A first call's outcome is kept in the run's own record.
    const asked = this.mode === "replay" ? undefined : caller?.ask();
    const run = (hear: Hear | undefined) => {
      if (hear) this.record(call, input, hear);
      proceed();
    };
    if (this.mode === "new" && !call.approval && !(asked instanceof Promise)) return void run(asked);
    Promise.resolve(asked)
      .then(async (hear) => (await this.consult(call, payload, hear)) && run(hear))
      .catch((error) => call.reject(ConclaveError.from(error, "UNAVAILABLE")));
  }

  private callerOf(call: Call): Caller {
    const caller = this.callers.get(call) ?? new Caller(call, (failure) => this.reopen(failure));
    this.callers.set(call, caller);
    return caller;
  }

  /** Answers the call from the record if it can, and says whether it must still run. */
  private async consult(call: Call, payload: Json, hear: Hear | undefined): Promise<boolean> {
    const isReplay = this.mode === "replay";
    const isRerun = isReplay && this.core.registry.slots.get(call.to)?.version.entry.coordinates;
    if (this.mode !== "new" && !isRerun) {
      this.recorded ??= this.read();
      const tries = (await this.recorded).get(call.key as string);
      const outcome = tries?.standing.shift() ?? (isReplay ? tries?.last : undefined);
      if (outcome) {
        hear?.(outcome);
        return answer(call, outcome.step);
      }
    }
    if (call.approval && !call.settled) await this.requireApproval(call, payload);
    if (!isReplay || isRerun) return !call.settled;
    // Another branch may have cut this call short, and gets the time to do so again.
    await nextTurn();
    throw new ConclaveError("CONFLICT", `run ${this.runId} has no recorded reply from "${call.to}" to this input`);
  }

  private async read(): Promise<Map<string, Tries>> {
    const byKey = new Map<string, Tries>();
    for await (const { key: id, value } of scan(await this.core.store(), stepsOf(this.runId))) {
      const step = value as Step;
      const standing = byKey.get(step.key)?.standing ?? [];
      if (!step.isOpen) standing.push({ id, step });
      byKey.set(step.key, { standing, last: { id, step } });
    }
    return byKey;
  }

  async requireApproval(call: Call, input: Json): Promise<void> {
    for (let above: Call | undefined = call; above; above = above.parent) {
      if (!above.detached) continue;
      throw new ConclaveError(
        "PERMISSION_DENIED",
        `"${call.to}" needs approval, which a notify or an event cannot wait for`,
      );
    }
    const store = await this.core.store();
    const id = `${this.runId}:${digest(call.key as string)
      .replace(/[-_]/g, "")
      .slice(0, 10)}`;
    const decision = ((await store.get(approvalsOf(this.runId), id))?.value as Approval | undefined)?.decision;
    if (decision?.approved) return;
    if (decision) {
      throw new ConclaveError(
        "REJECTED",
        `the call to "${call.to}" was rejected${decision.reason ? `: ${decision.reason}` : ""}`,
      );
    }
    const approval: Approval = { id, plugin: call.to, label: labelOf(call), input };
    if (this.mode !== "replay") await store.put(approvalsOf(this.runId), id, approval, { ifRevision: 0 });
    throw new ConclaveError("PAUSED", `"${call.to}" is waiting for approval: conclave approve ${id}`);
  }

  /** Waits for the writes that no caller waits for, so that a resume finds them. */
  async flush(): Promise<void> {
    while (this.writes.size) await Promise.allSettled(this.writes);
  }

  private track(write: Promise<unknown>): void {
    const forget = () => this.writes.delete(write);
    this.writes.add(write);
    this.core.runs.track(write).then(forget, forget);
  }

  private record(call: Call, input: string, hear: Hear): void {
    const { deliver } = call;
    call.deliver = () => {
      const { error } = call;
      // What was stopped did not finish.
      if (error && isInterruption(error)) return deliver(call);
      const step: Step = {
        key: call.key as string,
        path: call.path,
        label: labelOf(call),
        startedAt: Math.round(call.startedAt * 100) / 100,
        duration: Math.round((call.endedAt - call.startedAt) * 100) / 100,
        input: JSON.parse(input),
        output: error ? undefined : call.output,
        error: error?.toJSON(),
        details: call.details,
        spent: call.spent,
        state: call.written,
      };
      const outcome = { id: error ? `${step.key} ${randomUUID()}` : step.key, step };
      this.track(this.write(call, outcome, hear).then(() => deliver(call)));
    };
  }

  /** If this write is lost, the next resume ends with the same failure, and makes it again. */
  private reopen({ id, step }: Filed): void {
    const { core, runId } = this;
    const writing = core.store().then((store) => store.put(stepsOf(runId), id, { ...step, isOpen: true }));
    this.track(writing.catch((error) => core.log.warn({ err: error, run: runId }, "could not record a failure")));
  }

  private async write(call: Call, outcome: Filed, hear: Hear): Promise<void> {
    try {
      const store = await this.core.store();
      await this.requireStillOurs(call);
      await store.put(stepsOf(this.runId), outcome.id, outcome.step);
      await this.requireStillOurs(call);
      hear(outcome);
    } catch (error) {
      // Going on would break the promise that a finished step never runs again, so the whole run stops.
      const message = this.core.secrets.redact(`could not record "${call.to}": ${(error as Error).message}`);
      call.error = new ConclaveError("UNAVAILABLE", message, { retryable: false, cause: error });
      rootOf(call).abort(call.error);
    }
  }

  /** While this process stalled, another may have gone on with the run. Word of that stops it here. */
  private async requireStillOurs(call: Call): Promise<void> {
    const news = [this.core.runs.owners.confirm(), this.core.remote?.catchUp()];
    if (!news.some(Boolean)) return;
    await Promise.all(news);
    const root = rootOf(call);
    if (root.aborted) throw root.error;
  }
}

function rootOf(call: Call): Call {
  return call.parent ? rootOf(call.parent) : call;
}

function answer(call: Call, step: Step): false {
  call.details = step.details;
  if (step.state) call.keep(step.state);
  if (step.spent) call.spend(step.spent);
  if (step.error) call.reject(step.error);
  else call.resolve(step.output ?? null);
  return false;
}

function labelOf({ step, operation }: Call): string | undefined {
  return operation?.kind === "service" ? operation.method : (operation?.name ?? step);
}
