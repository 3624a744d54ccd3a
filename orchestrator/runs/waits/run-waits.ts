import { isDeepStrictEqual } from "node:util";
import type { Call } from "../../../protocol/call/call.js";
import { isInBackground, outerOf, pathOf, rootOf } from "../../../protocol/call/lineage.js";
import { ConclaveError } from "../../../protocol/errors.js";
import type { Json } from "../../../protocol/json.js";
import type { Result } from "../../../protocol/plugin/context.js";
import type { Store } from "../../../protocol/plugin/store.js";
import type { Approval, Wait, WaitRequest } from "../../../protocol/plugin/waits.js";
import { period } from "../../../protocol/settings/schemas.js";
import type { Step } from "../../../protocol/wire/step.js";
import { digest, ROOT_KEY } from "../../dispatch/journal/keys.js";
import { labelOf, toolOf } from "../../dispatch/journal/steps.js";
import type { Definitions } from "../definitions.js";
import type { Mask } from "../mask.js";
import { readAll, stepsOf } from "../records.js";
import type { Announcer } from "./announcer.js";
import { checkerOf } from "./answers.js";
import { type Ledger, lapse, type StoredWait, shown } from "./ledger.js";
import type { WaitLists } from "./lists.js";
import { staleApproval } from "./stamps.js";

/** A hundred years. A longer wait is a mistake, such as a date given for a length of time. */
const LONGEST_WAIT = 36_500 * 86_400_000;
/** An evaluation does not wait for a sleep to end. A plugin that polls for ever must still stop. */
const MAX_SKIPPED_SLEEPS = 100;

export interface RunWaitsDeps {
  store(): Promise<Store>;
  mask: Mask;
  ledger: Ledger;
  lists: Pick<WaitLists, "migrate" | "beside">;
  announcer: Announcer;
  definitions: Pick<Definitions, "stampsOf">;
}

export const waitIdOf = (runId: string, name: string): string =>
  `${runId}:${digest(name).replace(/[-_]/g, "").slice(0, 10)}`;

const isApproval = (wait: Wait): wait is Approval => wait.kind === "approval";

/** The waits of one attempt of a run. An approval that has been asked for binds its call whatever the config says later. */
export class RunWaits {
  private read: Promise<Map<string, StoredWait>> | undefined;
  private skippedSleeps = 0;

  constructor(
    private readonly deps: RunWaitsDeps,
    private readonly runId: string,
    private readonly isReplay = false,
  ) {}

  /** The run's waits as they were when this attempt first looked. */
  earlier(): Promise<Map<string, StoredWait>> {
    this.read ??= this.deps.ledger.ofRun(this.runId).then((all) => new Map(all.map((wait) => [wait.id, wait])));
    return this.read;
  }

  async pending(): Promise<Wait[]> {
    return (await this.deps.ledger.ofRun(this.runId)).filter(({ decision }) => !decision).map(shown);
  }

  /** The calls that were approved before this attempt, and that the run has not made. */
  async unmade(): Promise<Approval[]> {
    const isUnmade = (wait: Wait): wait is Approval => isApproval(wait) && !!wait.decision?.approved && !wait.usedAt;
    const earlier = await this.earlier();
    if (![...earlier.values()].some(isApproval)) return [];
    const approved = (await this.deps.ledger.ofRun(this.runId)).filter(isUnmade);
    if (approved.length === 0) return approved;
    // Format 1 did not always note `usedAt`, but the call's step shows that it was made.
    const steps = await readAll<Step>(await this.deps.store(), stepsOf(this.runId));
    const made = new Set([ROOT_KEY, ...steps.map(({ key }) => key)].map((key) => waitIdOf(this.runId, key)));
    return approved.filter(({ id }) => !made.has(id) && earlier.get(id)?.decision);
  }

  /**
   * Resolves if the call may run, with the approver's input if they changed it. Throws PAUSED or REJECTED.
   * If the approver gave its output, the call is answered with that.
   */
  async admit(call: Call, key: string, input: Json): Promise<Json | undefined> {
    const id = waitIdOf(this.runId, key);
    if (!call.approval && !(await this.earlier()).has(id)) return void (await this.refuseIfRejected(call, input));
    if (isInBackground(call)) {
      const message = `"${call.to}" needs approval, which a notify or an event cannot wait for`;
      throw new ConclaveError("PERMISSION_DENIED", message);
    }
    const { expires, schema } = call.approvalOptions;
    const wait = await this.open(id, async () => ({
      ...{ kind: "approval", ...describe(id, call, outerOf(call).key ?? key, expires), tool: toolOf(call), schema },
      input: await this.deps.mask(input),
      stamps: this.deps.definitions.stampsOf(call.to),
    }));
    if (!wait.decision)
      throw new ConclaveError("PAUSED", `"${call.to}" is waiting for approval: conclave approve ${id}`);
    if (!wait.decision.approved) throw rejection(wait);
    if (!this.isReplay && wait.decision.output === undefined) this.requireUnchanged(call, wait);
    const found = !this.isReplay && (await this.deps.ledger.find(id));
    if (found && isApproval(found.wait) && !found.wait.usedAt) {
      await this.deps.ledger.write({ ...found.wait, usedAt: Date.now() }, found.revision);
    }
    if (wait.decision.output !== undefined) call.resolve(structuredClone(wait.decision.output));
    return wait.decision.input;
  }

  /** Gives the answer to a question, or null for a sleep that is over. Throws PAUSED until then. */
  async wait(call: Call, key: string, name: string, request: WaitRequest): Promise<Json> {
    if (isInBackground(call)) {
      throw new ConclaveError("PERMISSION_DENIED", `"${call.to}" cannot wait under a notify or an event`);
    }
    const length = request.period === undefined ? undefined : millisecondsIn(request.period);
    if (call.run.isRehearsal && request.kind === "timer" && ++this.skippedSleeps <= MAX_SKIPPED_SLEEPS) return null;
    const id = waitIdOf(this.runId, name);
    const wait = await this.open(id, async () => {
      const common = describe(id, call, key, length);
      if (request.kind === "timer")
        return { kind: "timer", ...common, label: request.step || common.label, dueAt: common.dueAt as number };
      const { text, schema, to } = request;
      await checkerOf(schema);
      return { kind: "question", ...common, text: await this.deps.mask(text), schema, to };
    });
    if (wait.decision?.outcome === "expired") {
      throw new ConclaveError("TIMEOUT", `nobody answered the question of "${call.to}" in time`, { retryable: false });
    }
    if (wait.decision) return wait.decision.answer ?? null;
    const state =
      wait.kind === "timer"
        ? `sleeps until ${new Date(wait.dueAt).toISOString()}`
        : `is waiting for an answer: conclave answer ${id} VALUE`;
    throw new ConclaveError("PAUSED", `"${call.to}" ${state}`);
  }

  /** The wait of this id as it now stands, stored and announced if it is new. A replay writes nothing. */
  private async open(id: string, draft: () => Promise<StoredWait>): Promise<StoredWait> {
    const { ledger, announcer } = this.deps;
    const known = (await this.read)?.get(id);
    const wait = known?.decision ? known : (await ledger.find(id))?.wait;
    if (this.isReplay || wait?.decision) return wait ?? draft();
    if (wait && lapse(wait)) return ledger.expireIfDue(id);
    if (wait) {
      // A failure of the run takes its waits off the lists, and a kill may have come before they were put there.
      await ledger.list(wait);
      return wait;
    }
    // The first wait of a store marks it as migrated, while that is still cheap.
    const [made] = await Promise.all([draft(), this.deps.lists.migrate()]);
    if (lapse(made)) made.decision = lapse(made);
    const isNew = await announcer.announce(made, async () => {
      if (!(await ledger.write(made, 0))) return false;
      await ledger.list(made);
      return true;
    });
    return isNew ? made : this.open(id, draft);
  }

  /** A worker may have been replaced since the decision. The run stops, so that no `onError` passes over the call. */
  private requireUnchanged(call: Call, wait: StoredWait): void {
    const refusal = staleApproval(wait, this.deps.definitions.stampsOf(call.to));
    if (!refusal) return;
    rootOf(call).abort(refusal);
    throw refusal;
  }

  /** A change of config can give a rejected call another key. */
  private async refuseIfRejected(call: Call, input: Json): Promise<void> {
    const refused = [...(await this.earlier()).values()]
      .filter(isApproval)
      .filter(({ decision }) => decision?.approved === false)
      .filter(({ plugin, tool }) => plugin === call.to && (tool ?? toolOf(call)) === toolOf(call));
    const inputs = refused.length ? [input, await this.deps.mask(input)] : [];
    const rejected = refused.find((other) => inputs.some((each) => isDeepStrictEqual(other.input, each)));
    if (rejected) throw rejection(rejected);
  }
}

function describe(id: string, call: Call, key: string, length: number | undefined) {
  const { id: runId, user, conversation } = call.run;
  const [path, createdAt] = [pathOf(call), Date.now()];
  return {
    ...{ id, runId, agent: path[0] as string, user, conversation, plugin: call.to, label: labelOf(outerOf(call)) },
    ...{ createdAt, dueAt: length === undefined ? undefined : createdAt + Math.ceil(length), call: { key, path } },
  };
}

/** A number that was worked out from the clock may be below zero, and then the time is up. */
function millisecondsIn(given: string | number): number {
  const length = typeof given === "number" ? Math.max(0, given) : period.safeParse(given).data;
  if (length !== undefined && length <= LONGEST_WAIT) return length;
  const expected = "such as 30s, 5m, 12h or 90d, of at most 100 years";
  throw new ConclaveError("INVALID_INPUT", `${JSON.stringify(given)} is not a length of time ${expected}`);
}

export function rejection({ plugin, decision }: Wait): ConclaveError {
  const reason = decision?.outcome === "expired" ? "nobody approved it in time" : decision?.reason;
  return new ConclaveError("REJECTED", `the call to "${plugin}" was rejected${reason ? `: ${reason}` : ""}`);
}

/** The `details` of a paused run. */
export function pendingDetails(pending: Wait[]): Record<string, Wait[]> {
  const of = (kind: Wait["kind"]) => pending.filter((wait) => wait.kind === kind);
  const others = Object.entries({ questions: of("question"), timers: of("timer") });
  return { approvals: of("approval"), ...Object.fromEntries(others.filter(([, waits]) => waits.length)) };
}

/** A run that has passed over an approved call has failed, whatever it answered. */
export function withoutUnmade(result: Result, [unmade]: Approval[]): Result {
  if (!unmade) return result;
  const { runId, usage, details } = result;
  const { approvals: _a, questions: _q, timers: _t, ...rest } = details;
  const message =
    `the approved call to "${unmade.plugin}" (${unmade.id}) was not made, since the run took another path or gave it ` +
    "another input; restore the definition that it began with, and resume";
  return { runId, ok: false, error: { code: "CONFLICT", message }, details: rest, usage };
}
