import { now } from "../../protocol/call/clock.js";
import type { Run } from "../../protocol/call/run.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson } from "../../protocol/json.js";
import type { Awaitable } from "../../protocol/util/awaitable.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import { type Mask, maskHistory } from "./mask.js";
import type { LaunchOptions } from "./options.js";
import { FORMAT, type RunRecord, type StoredRun } from "./records.js";

/** Turns a request into the record of a run that has not begun. */
export class Drafts {
  constructor(private readonly deps: { config: ActiveConfig; mask: Mask }) {}

  /** Each field that the record will have is named here, since a copy that adds a field is several times slower. */
  make(
    { id, conversation, user }: Run,
    input: unknown,
    { agent = this.deps.config.entry, claims, history, budget, desk, isHistoryMasked }: LaunchOptions,
  ): Awaitable<RunRecord> {
    const record: StoredRun = {
      format: FORMAT,
      id,
      status: "queued",
      agent,
      desk,
      conversation,
      user,
      claims,
      history,
      budget,
      input: copyJson(input, "INVALID_INPUT", this.deps.config.limits.payload),
      attempts: 0,
      crashes: 0,
      startedAt: Math.floor(now()),
      owner: undefined,
      definition: undefined,
      shown: undefined,
      decided: undefined,
      result: undefined,
      endedAt: undefined,
      lastStep: undefined,
    };
    return this.deps.mask.isOn() ? this.masked(record, isHistoryMasked) : record;
  }

  /** The first attempt starts from the masked request too, or a resume could take another path. */
  private async masked(record: RunRecord, isHistoryMasked = false): Promise<RunRecord> {
    const mask = this.deps.mask;
    const history = record.history && !isHistoryMasked ? maskHistory(record.history, mask) : record.history;
    const masked = await Promise.all([mask(record.input), history]);
    return { ...record, input: masked[0], history: masked[1] };
  }

  /** Gives the earlier record of an id, or throws CONFLICT if that was for another request. */
  async requireSame(earlier: RunRecord, record: RunRecord): Promise<RunRecord> {
    const request = ({ agent, input, conversation, user, history }: RunRecord) =>
      JSON.stringify([agent, input, conversation, user, history]);
    if (request(earlier) === request(record)) return earlier;
    // It may have been recorded before the config masked anything.
    if (request(await this.masked(earlier)) === request(record)) return earlier;
    throw new ConclaveError("CONFLICT", `the run id "${record.id}" was already used for a different request`);
  }
}
