import { isDeepStrictEqual } from "node:util";
import type { Call } from "../../../protocol/call/call.js";
import { isInBackground } from "../../../protocol/call/lineage.js";
import { ConclaveError } from "../../../protocol/errors.js";
import type { Json } from "../../../protocol/json.js";
import type { Result } from "../../../protocol/plugin/context.js";
import type { Store } from "../../../protocol/plugin/store.js";
import type { Step } from "../../../protocol/wire/step.js";
import { digest, ROOT_KEY } from "../../dispatch/journal/keys.js";
import { labelOf, toolOf } from "../../dispatch/journal/steps.js";
import type { Mask } from "../mask.js";
import { type Approval, approvalsOf, readAll, stepsOf } from "../records.js";

/** The approvals of one run. Once one has been asked for, it binds its call whatever the config says later. */
export class Approvals {
  private earlier: Promise<Map<string, Approval>> | undefined;

  constructor(
    private readonly openStore: () => Promise<Store>,
    private readonly mask: Mask,
    private readonly runId: string,
  ) {}

  async all(): Promise<Approval[]> {
    return readAll<Approval>(await this.openStore(), approvalsOf(this.runId));
  }

  async pending(): Promise<Approval[]> {
    return (await this.all()).filter(({ decision }) => !decision);
  }

  /** Records a person's decision. Throws CONFLICT if there is one already. */
  async decide(id: string, given: NonNullable<Approval["decision"]>): Promise<void> {
    const [store, space] = [await this.openStore(), approvalsOf(this.runId)];
    const decision: Approval["decision"] = { ...given, reason: await this.mask(given.reason) };
    const stored = await store.get(space, id);
    if (!stored) throw new ConclaveError("NOT_FOUND", `there is no approval "${id}"`);
    const approval = stored.value as Approval;
    if (
      approval.decision ||
      !(await store.put(space, id, { ...approval, decision }, { ifRevision: stored.revision }))
    ) {
      throw new ConclaveError("CONFLICT", `approval ${id} has already been decided`);
    }
  }

  /** The approved calls that the run has not made. */
  async unmade(): Promise<Approval[]> {
    const approved = (await this.all()).filter(({ decision, usedAt }) => decision?.approved && !usedAt);
    if (approved.length === 0) return approved;
    // Format 1 did not always note `usedAt`, but the call's step shows that it was made.
    const steps = await readAll<Step>(await this.openStore(), stepsOf(this.runId));
    const made = new Set([ROOT_KEY, ...steps.map(({ key }) => key)].map((key) => this.idOf(key)));
    return approved.filter(({ id }) => !made.has(id));
  }

  /** Resolves if the call may run. Throws PAUSED if it must wait, or REJECTED. A replay writes nothing. */
  async admit(call: Call, key: string, input: Json, isReplay: boolean): Promise<void> {
    const [store, space, id] = [await this.openStore(), approvalsOf(this.runId), this.idOf(key)];
    this.earlier ??= this.all().then((all) => new Map(all.map((approval) => [approval.id, approval])));
    const earlier = await this.earlier;
    if (!call.approval && !earlier.has(id)) {
      // A change of config can give the rejected call another key.
      const isSameCallee = (other: Approval) =>
        other.plugin === call.to && (other.tool ?? toolOf(call)) === toolOf(call);
      const refused = [...earlier.values()].filter(
        (other) => other.decision?.approved === false && isSameCallee(other),
      );
      const inputs = refused.length ? [input, await this.mask(input)] : [];
      const rejected = refused.find((other) => inputs.some((each) => isDeepStrictEqual(other.input, each)));
      if (rejected) throw rejection(rejected);
      return;
    }
    if (isInBackground(call)) {
      const message = `"${call.to}" needs approval, which a notify or an event cannot wait for`;
      throw new ConclaveError("PERMISSION_DENIED", message);
    }
    const approval = (await store.get(space, id))?.value as Approval | undefined;
    if (approval?.decision?.approved === false) throw rejection(approval);
    if (approval?.decision) {
      if (!isReplay && !approval.usedAt) await store.put(space, id, { ...approval, usedAt: Date.now() });
      return;
    }
    const asked: Approval = {
      id,
      plugin: call.to,
      label: labelOf(call),
      tool: toolOf(call),
      input: await this.mask(input),
    };
    if (!isReplay) await store.put(space, id, asked, { ifRevision: 0 });
    throw new ConclaveError("PAUSED", `"${call.to}" is waiting for approval: conclave approve ${id}`);
  }

  private idOf(key: string): string {
    return `${this.runId}:${digest(key).replace(/[-_]/g, "").slice(0, 10)}`;
  }
}

export function rejection({ plugin, decision }: Approval): ConclaveError {
  const reason = decision?.reason ? `: ${decision.reason}` : "";
  return new ConclaveError("REJECTED", `the call to "${plugin}" was rejected${reason}`);
}

/** A run that has passed over an approved call has failed, whatever it answered. */
export function withoutUnmade(result: Result, [unmade]: Approval[]): Result {
  if (!unmade) return result;
  const { runId, usage, details } = result;
  const { approvals: _, ...rest } = details;
  const message =
    `the approved call to "${unmade.plugin}" (${unmade.id}) was not made, since the run took another path or gave it ` +
    "another input; restore the definition that it began with, and resume";
  return { runId, ok: false, error: { code: "CONFLICT", message }, details: rest, usage };
}
