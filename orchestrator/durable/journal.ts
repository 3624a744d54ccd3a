import { randomUUID } from "node:crypto";
import type { Call, StepRecorder } from "../../protocol/call.js";
import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Core } from "../core.js";
import { type Approval, approvalsOf, digest, readAll, type Step, stepsOf } from "./records.js";

export const ROOT_KEY = "run";

/**
 * `new` has nothing to read. `resume` answers finished steps from the record and runs the rest. `replay` runs only the
 * coordinators and model agents, answers all else from the record, and writes nothing. `unpause` resumes a run that
 * stopped only to wait, and so had dealt with its failures.
 */
export type JournalMode = "new" | "resume" | "unpause" | "replay";

/** How often each distinct call has been made under one parent. A try that failed gives its number back. */
type Occurrences = Map<string, { next: number; free: number[] }>;

/** The record of one run's steps. A caller learns a step's outcome only once it is stored. */
export class Journal implements StepRecorder {
  private readonly occurrences = new WeakMap<Call, Occurrences>();
  private recorded: Promise<Map<string, Step[]>> | undefined;

  constructor(
    private readonly core: Core,
    private readonly runId: string,
    readonly mode: JournalMode,
  ) {}

  step(call: Call, payload: Json, proceed: () => void): void {
    // The callee may change its payload, so the record takes its own copy first.
    const input = JSON.stringify(payload);
    this.name(call, input);
    const run = () => {
      if (this.mode !== "replay") this.record(call, input);
      proceed();
    };
    if (this.mode === "new" && !call.approval) return void run();
    this.consult(call, payload).then(
      (mustRun) => mustRun && run(),
      (error) => call.reject(ConclaveError.from(error, "UNAVAILABLE")),
    );
  }

  /** The key comes from what is asked and not from when, so parallel branches get the same keys in any order. */
  private name(call: Call, input: string): void {
    const { parent, from, to, step, operation } = call;
    if (!parent) {
      call.key = ROOT_KEY;
      return;
    }
    const base = digest(JSON.stringify([from, to, step, operation]) + input);
    const siblings: Occurrences = this.occurrences.get(parent) ?? new Map();
    const seen = siblings.get(base) ?? { next: 0, free: [] };
    this.occurrences.set(parent, siblings.set(base, seen));
    const number = seen.free.pop() ?? seen.next++;
    call.key = `${parent.key}/${base}${number ? `.${number}` : ""}`;
    call.onSettle(({ error }) => error && !isInterruption(error) && seen.free.push(number));
  }

  /** Answers the call from the record if it can, and says whether it must still run. */
  private async consult(call: Call, payload: Json): Promise<boolean> {
    const isRerun = this.mode === "replay" && this.core.registry.slots.get(call.to)?.version.entry.coordinates;
    if (this.mode !== "new" && !isRerun) {
      this.recorded ??= this.read();
      const step = (await this.recorded).get(call.key as string)?.shift();
      if (step) return answer(call, step);
      if (this.mode === "replay") {
        throw new ConclaveError("CONFLICT", `run ${this.runId} has no recorded reply from "${call.to}" to this input`);
      }
    }
    if (call.approval && !call.settled) await this.requireApproval(call, payload);
    return !call.settled;
  }

  private async read(): Promise<Map<string, Step[]>> {
    const steps = await readAll<Step>(await this.core.store(), stepsOf(this.runId));
    const byKey = new Map<string, Step[]>();
    for (const step of this.mode === "replay" ? steps : withoutOpenFailures(steps, this.mode === "unpause")) {
      if (!byKey.get(step.key)?.push(step)) byKey.set(step.key, [step]);
    }
    return byKey;
  }

  private async requireApproval(call: Call, input: Json): Promise<void> {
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

  private record(call: Call, input: string): void {
    const { deliver } = call;
    call.deliver = () => {
      const { error, parent } = call;
      // What was stopped did not finish. A first call's answer is kept in the run's own record.
      if (error ? isInterruption(error) : !parent) return deliver(call);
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
      this.core.runs.track(this.write(call, step).then(() => deliver(call)));
    };
  }

  private async write(call: Call, step: Step): Promise<void> {
    try {
      const store = await this.core.store();
      await store.put(stepsOf(this.runId), step.error ? `${step.key} ${randomUUID()}` : step.key, step);
    } catch (error) {
      // Going on would break the promise that a finished step never runs again, so the whole run stops.
      const message = this.core.secrets.redact(`could not record "${call.to}": ${(error as Error).message}`);
      call.error = new ConclaveError("UNAVAILABLE", message, { retryable: false, cause: error });
      let root = call;
      while (root.parent) root = root.parent;
      root.abort(call.error);
    }
  }
}

function answer(call: Call, step: Step): false {
  call.details = step.details;
  if (step.state) call.keep(step.state);
  if (step.spent) call.spend(step.spent);
  if (step.error) call.reject(step.error);
  else call.resolve(step.output ?? null);
  return false;
}

/**
 * A failure stands if the run dealt with it and went on, as by a fallback: trying it again could take another path.
 * One that nothing followed, or that took its caller down with it, is tried again.
 */
function withoutOpenFailures(steps: Step[], wentOn: boolean): Step[] {
  const failedLater = new Set<string>();
  let succeededLater = wentOn;
  const stands = ({ key, error }: Step): boolean => {
    succeededLater ||= !error;
    if (!error) return true;
    failedLater.add(key);
    return succeededLater && key !== ROOT_KEY && !failedLater.has(key.slice(0, key.lastIndexOf("/")));
  };
  return steps.toReversed().filter(stands).reverse();
}

function labelOf({ step, operation }: Call): string | undefined {
  return operation?.kind === "service" ? operation.method : (operation?.name ?? step);
}
