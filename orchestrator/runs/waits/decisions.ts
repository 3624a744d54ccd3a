import { isDeepStrictEqual } from "node:util";
import { ConclaveError } from "../../../protocol/errors.js";
import { copyJson, type Json, type JsonObject } from "../../../protocol/json.js";
import type { Result } from "../../../protocol/plugin/context.js";
import type { Approval, Decision, Question, Wait } from "../../../protocol/plugin/waits.js";
import type { Describer } from "../../dispatch/describer.js";
import type { ActiveConfig } from "../../lifecycle/active-config.js";
import type { Definitions } from "../definitions.js";
import type { Mask } from "../mask.js";
import type { ResumeOptions } from "../options.js";
import type { Recorder } from "../recorder.js";
import { isOpen, type RunRecord } from "../records.js";
import { checkerOf, readAnswer } from "./answers.js";
import type { Continuations } from "./continuations.js";
import { alreadyDecided, type Ledger, runOf } from "./ledger.js";
import { adopt } from "./migration.js";
import { staleApproval } from "./stamps.js";

export interface DecideOptions extends ResumeOptions {
  /** Who decides. It is recorded as given. */
  by?: string;
  reason?: string;
}

export interface ApproveOptions extends DecideOptions {
  reject?: boolean;
  /** Replaces the call's input. It must fit the callee's schema. */
  input?: unknown;
  /** The call is not made, and its caller gets this answer. */
  output?: unknown;
  /** With a run's id: decides all its pending approvals. */
  all?: boolean;
}

export interface AnswerOptions extends DecideOptions {
  /** The answer is text that a person typed, to be read as the schema asks: "yes" as true, "40" as a number. */
  typed?: boolean;
}

export interface DecisionsDeps {
  config: ActiveConfig;
  ledger: Ledger;
  recorder: Recorder;
  definitions: Definitions;
  describer: Describer;
  continuations: Continuations;
  mask: Mask;
}

/** Takes what people decide, and goes on with the runs that waited for it. */
export class Decisions {
  constructor(private readonly deps: DecisionsDeps) {}

  async approve(id: string, options: ApproveOptions): Promise<Result> {
    const { reject, force, all } = options;
    const { record, waits } = await this.choose<Approval>(id, "approval", all);
    if (!force && !reject) await this.requireUnchanged(record, waits);
    const input = options.input === undefined ? undefined : await this.edit(waits, options);
    const output = options.output === undefined ? undefined : await this.fitting(options.output, [], "the output");
    const decision = { outcome: reject ? "rejected" : "approved", approved: !reject, input, output } as const;
    return this.decide(record, waits, decision, options);
  }

  async answer(id: string, given: unknown, options: AnswerOptions): Promise<Result> {
    const { record, waits } = await this.choose<Question>(id, "question");
    const [{ schema }] = waits as [Question];
    if (given === undefined) throw new ConclaveError("INVALID_INPUT", "an answer needs a value");
    const isTyped = options.typed && typeof given === "string";
    const { value, doubt } = isTyped ? await readAnswer(given, schema) : { value: given, doubt: undefined };
    if (doubt) throw new ConclaveError("INVALID_INPUT", doubt);
    const answer = await this.fitting(value, [schema], "the answer");
    return this.decide(record, waits, { outcome: "answered", answer }, options);
  }

  private async decide(
    record: RunRecord,
    waits: Wait[],
    what: Omit<Decision, "at">,
    { by, reason, signal, timeout, onChunk, traceparent, force }: DecideOptions,
  ): Promise<Result> {
    const { ledger, continuations, mask } = this.deps;
    for (const [name, text] of Object.entries({ by, reason })) {
      if (text !== undefined && typeof text !== "string")
        throw new ConclaveError("INVALID_INPUT", `${name} must be text`);
    }
    const decision: Decision = { ...what, by, reason: await mask(reason), at: Date.now() };
    return continuations.guard(record.id, async () => {
      for (const { id } of waits) await ledger.decide(id, decision);
      const options = { signal, timeout, onChunk, traceparent, force, isRejecting: what.approved === false };
      const result = await continuations.resumeWhenFree(record, options);
      // The waits' own times are no longer needed to wake the run.
      await Promise.all(waits.map(({ id, dueAt }) => dueAt !== undefined && ledger.agenda.removeDue(id, dueAt)));
      if (result.ok || result.error.code !== "CANCELLED" || !(await continuations.isUnfinished(record.id)))
        return result;
      // Staff who took this for the run's end might pay by hand.
      const message = `${result.error.message}; the decision is stored, and the run will continue`;
      return { ...result, error: { ...result.error, message } };
    });
  }

  private async requireUnchanged(record: RunRecord, approvals: Approval[]): Promise<void> {
    const { definitions } = this.deps;
    definitions.requireApproved(approvals, await definitions.changedSince(record), record.id);
    for (const approval of approvals) {
      const refusal = staleApproval(approval, definitions.stampsOf(approval.plugin));
      if (refusal) throw refusal;
    }
  }

  /** The pending waits that an id means: its own, or those of the run that it names. */
  private async choose<T extends Wait>(id: string, kind: T["kind"], all = false) {
    const { recorder, ledger } = this.deps;
    const named = (await recorder.find(id))?.record;
    const record = named ?? (await recorder.read(id.includes(":") ? runOf(id) : id)).record;
    if (record.decided === undefined) await adopt(ledger, record);
    const meant = (await ledger.ofRun(record.id)).filter((wait) => wait.kind === kind && (named || wait.id === id));
    const waits = meant.filter(({ decision }) => !decision) as T[];
    const last = meant.toSorted((a, b) => (a.decision?.at ?? 0) - (b.decision?.at ?? 0)).at(-1);
    if (!named && !last) throw new ConclaveError("NOT_FOUND", `there is no ${kind} "${id}"`);
    if (waits.length === 0 || !isOpen(record)) {
      const state = `run ${record.id} is ${record.status}, and is not waiting for an ${kind === "question" ? "answer" : kind}`;
      const told = last && waits.length === 0 ? alreadyDecided(last).message : undefined;
      throw new ConclaveError("CONFLICT", [named || !told ? state : [], told ?? []].flat().join("; "));
    }
    if (waits.length > 1 && !all) {
      const [ways, ids] = [kind === "approval" ? "name one, or pass --all" : "name one", waits.map((wait) => wait.id)];
      throw new ConclaveError("INVALID_INPUT", `run ${record.id} has several ${kind}s; ${ways}: ${ids.join(", ")}`);
    }
    return { record, waits };
  }

  /** The approver's input, unless it is the one that was asked for. */
  private async edit([approval, ...others]: Approval[], { input, reject }: ApproveOptions): Promise<Json | undefined> {
    if (!approval || others.length || reject) {
      throw new ConclaveError("INVALID_INPUT", "an input can be edited only when approving one call");
    }
    if (isDeepStrictEqual(input, approval.input)) return undefined;
    const { plugin, tool, schema } = approval;
    const description = await this.deps.describer.describe(tool === undefined ? plugin : `${plugin}.${tool}`);
    return this.fitting(input, [description.input, schema], "the edited input");
  }

  /** A value as it is stored, once it is known to fit. */
  private async fitting(given: unknown, schemas: (JsonObject | undefined)[], what: string): Promise<Json> {
    const value = copyJson(given, "INVALID_INPUT", this.deps.config.limits.payload);
    for (const schema of schemas) {
      const problem = await (await checkerOf(schema))(value);
      if (problem) throw new ConclaveError("INVALID_INPUT", `${what} does not fit: ${problem}`);
    }
    return this.deps.mask(value);
  }
}
